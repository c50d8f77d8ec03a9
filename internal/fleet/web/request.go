package web

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// request is one HTTP request for a page, with the writer of its response.
type request struct {
	raw       *http.Request
	writer    http.ResponseWriter
	ctx       context.Context
	query     url.Values
	serverURL string

	// client calls the API with the user's session. requireSession sets it, and viewer.
	client *api.Client
	viewer viewer
}

// handler answers a request. If it returns an error, it has written nothing, and the caller shows the error.
type handler func(*request) error

// httpHandler adapts a handler to net/http. It parses a posted form, and shows any error as a page.
func (s *site) httpHandler(serve handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := &request{raw: r, writer: w, ctx: r.Context(), query: r.URL.Query(), serverURL: s.URL}
		if r.Method == http.MethodPost {
			if err := r.ParseForm(); err != nil {
				const message = "the form is malformed, or has more than 1 MiB"
				s.showError(req, userError(connect.CodeInvalidArgument, message))
				return
			}
		}
		if err := serve(req); err != nil {
			s.showError(req, err)
		}
	}
}

// requireSession wraps a handler so that it sends a user without a valid session to the sign-in page.
func (s *site) requireSession(serve handler) handler {
	return func(req *request) error {
		session := s.cookie(req, sessionCookie)
		if session == "" {
			return req.redirectToSignIn()
		}
		err := s.serveWithSession(req, session, serve)
		if connect.CodeOf(err) == connect.CodeUnauthenticated {
			return req.redirectToSignIn()
		}
		return err
	}
}

// serveWithSession asks the API whose session it is, and then calls the handler.
func (s *site) serveWithSession(req *request, session string, serve handler) error {
	req.client = s.API.As(session)
	user, err := api.View.Call(req.ctx, req.client, api.None{})
	if err != nil {
		return err
	}
	req.viewer = viewer{Viewer: user, SignedIn: true}
	return serve(req)
}

// redirectToSignIn redirects to the sign-in page, which leads back to the requested page. After a posted form, it leads
// back to the page that had the form.
func (req *request) redirectToSignIn() error {
	next := req.raw.URL.RequestURI()
	if req.raw.Method == http.MethodPost {
		next = req.previousPage()
	}
	if next == "/" {
		next = ""
	}
	return req.redirect(link("/sign-in", "next", next))
}

// redirect sends the browser to a location. It avoids http.Redirect, which would clean the path, and so could change it
// after localPath has checked it.
func (req *request) redirect(location string) error {
	req.writer.Header().Set("Location", location)
	req.writer.WriteHeader(http.StatusSeeOther)
	return nil
}

// previousPage returns the path of the page that the request came from, or "/" if that was no page of this site.
func (req *request) previousPage() string {
	referrer, err := url.Parse(req.raw.Referer())
	if err != nil {
		return "/"
	}
	if req.raw.Header.Get("Sec-Fetch-Site") != "same-origin" && referrer.Host != req.raw.Host {
		return "/"
	}
	return localPath(referrer.RequestURI())
}

// numberParam returns a query parameter as a number. It returns 0 if the parameter is missing, negative or malformed.
func (req *request) numberParam(name string) int64 {
	// Sums of numbers with this many bits cannot overflow.
	const bits = 48
	number, err := strconv.ParseUint(req.query.Get(name), 10, bits)
	if err != nil {
		return 0
	}
	return int64(number)
}

// jobRef returns the job that the address names. Its Job is empty on the pages of a whole run.
func (req *request) jobRef() api.JobRef {
	return api.JobRef{RunRef: api.RunRef{Run: req.raw.PathValue("run")}, Job: req.query.Get("name")}
}

// isRefresh reports whether the request comes from the script, which is refreshing an open page.
func (req *request) isRefresh() bool { return req.raw.Header.Get("Ingot-Update") != "" }
