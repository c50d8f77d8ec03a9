package web

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// visit is one request. Its client and viewer are set once it is known to have a session.
type visit struct {
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	origin string
	query  url.Values
	client *api.Client
	viewer viewer
}

// handler leaves it to its caller to show an error.
type handler func(*visit) error

// refuse makes an error that is fit to be shown, as the API's are.
func refuse(code connect.Code, message string) error {
	return connect.NewError(code, errors.New(message))
}

func notFound(*visit) error { return refuse(connect.CodeNotFound, "there is no page at this address") }

func (s *site) public(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{w: w, r: r, ctx: r.Context(), origin: s.URL, query: r.URL.Query()}
		var err error
		if r.Method == http.MethodPost && r.ParseForm() != nil {
			err = refuse(connect.CodeInvalidArgument, "the form is malformed, or has more than 1 MiB")
		} else {
			err = serve(v)
		}
		if err == nil || v.ctx.Err() != nil {
			return
		}
		trouble := s.troubleOf(v, err)
		trouble.frame = v.frame(trouble.Heading, "")
		if err := v.render(trouble.Status, "trouble", trouble); err != nil {
			http.Error(w, trouble.Message, trouble.Status)
		}
	}
}

// private sends those who have no session to the sign-in.
func (s *site) private(serve handler) handler {
	return func(v *visit) (err error) {
		if session := s.cookie(v, sessionCookie); session != "" {
			v.client = s.API.As(session)
			v.viewer.Viewer, err = api.View.Call(v.ctx, v.client, api.None{})
			if err == nil {
				v.viewer.Known = true
				err = serve(v)
			}
			if connect.CodeOf(err) != connect.CodeUnauthenticated {
				return err
			}
		}
		next := v.r.URL.RequestURI()
		if v.r.Method == http.MethodPost {
			next = v.back()
		}
		if next == "/" {
			next = ""
		}
		return v.redirect(link("/sign-in", "next", next))
	}
}

func (v *visit) redirect(location string) error {
	// http.Redirect would tidy the path, after local has judged it.
	v.w.Header().Set("Location", location)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// back is the page of this site that the request came from, or else the first.
func (v *visit) back() string {
	from, err := url.Parse(v.r.Referer())
	if err != nil || v.r.Header.Get("Sec-Fetch-Site") != "same-origin" && from.Host != v.r.Host {
		return "/"
	}
	return local(from.RequestURI())
}

// number is 0 for what is missing or no count.
func (v *visit) number(name string) int64 {
	n, err := strconv.ParseUint(v.query.Get(name), 10, 48)
	if err != nil {
		return 0
	}
	return int64(n)
}

// job is the one that the address names. Its Job is empty on the pages of a whole run.
func (v *visit) job() api.JobRef {
	return api.JobRef{RunRef: api.RunRef{Run: v.r.PathValue("run")}, Job: v.query.Get("name")}
}

// isUpdate reports whether it is the script that asks, to refresh a page that is open.
func (v *visit) isUpdate() bool { return v.r.Header.Get("Ingot-Update") != "" }

type troubleView struct {
	frame
	Status                 int
	Heading, Message, Back string
}

func (s *site) troubleOf(v *visit, err error) troubleView {
	t := troubleView{
		Status:  http.StatusInternalServerError,
		Heading: "Something went wrong",
		Message: "The page has failed. The server's log says why.",
		Back:    v.back(),
	}
	failure, worded := errors.AsType[*connect.Error](err)
	if !worded {
		s.Log.Error("a page has failed", "route", v.r.Pattern, "error", err)
		return t
	}
	t.Message = sentence(failure.Message())
	switch failure.Code() {
	case connect.CodeNotFound:
		t.Status = http.StatusNotFound
		t.Heading = "Nothing here"
	case connect.CodePermissionDenied, connect.CodeUnauthenticated:
		t.Status = http.StatusForbidden
		t.Heading = "That is not allowed"
	case connect.CodeInvalidArgument, connect.CodeOutOfRange:
		t.Status = http.StatusBadRequest
		t.Heading = "That did not work"
	case connect.CodeFailedPrecondition, connect.CodeAlreadyExists, connect.CodeAborted:
		t.Status = http.StatusConflict
		t.Heading = "That cannot be done now"
	case connect.CodeResourceExhausted:
		t.Status = http.StatusTooManyRequests
		t.Heading = "Too much at once"
	default:
		t.Status = http.StatusServiceUnavailable
		t.Heading = "The server cannot answer"
	}
	return t
}
