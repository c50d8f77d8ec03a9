package web

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
)

// door knows the token "good", and a provider that answers with the code "good".
type door struct{ ended []string }

func (*door) Provider(context.Context) (string, error) { return "Gitea", nil }

func (*door) Begin(context.Context) (string, string, error) {
	return "https://id.example.com/authorize", `a "state"; odd`, nil
}

func (d *door) Finish(ctx context.Context, state string, query url.Values) (Session, error) {
	if state != `a "state"; odd` {
		return Session{}, refuse(connect.CodeUnauthenticated, "the state differs")
	}
	return d.WithToken(ctx, query.Get("code"))
}

func (*door) WithToken(_ context.Context, token string) (Session, error) {
	if token != "good" {
		return Session{}, refuse(connect.CodeUnauthenticated, "the token <"+token+"> is unknown")
	}
	return Session{"session", time.Now().Add(time.Hour)}, nil
}

func (d *door) End(_ context.Context, session string) error {
	d.ended = append(d.ended, session)
	return nil
}

// newRequest posts the form, if there is one.
func newRequest(path string, form url.Values) *http.Request {
	r := httptest.NewRequest(http.MethodGet, path, strings.NewReader(form.Encode()))
	if form != nil {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return r
}

func ask(d *door, path string, form url.Values, cookies ...*http.Cookie) (*httptest.ResponseRecorder, []*http.Cookie) {
	r := newRequest(path, form)
	w := httptest.NewRecorder()
	for _, cookie := range cookies {
		r.AddCookie(cookie)
	}
	New(Options{URL: "https://ci.example.com", Doorkeeper: d, Log: slog.Default()}).ServeHTTP(w, r)
	var set []*http.Cookie
	for _, line := range w.Header().Values("Set-Cookie") {
		if cookie, err := http.ParseSetCookie(line); err == nil && cookie.MaxAge >= 0 {
			set = append(set, cookie)
		}
	}
	return w, set
}

func TestSignInLeadsBackButNeverToAnotherSite(t *testing.T) {
	if w, _ := ask(&door{}, "/runs/r/job?name=a", nil); w.Header().
		Get("Location") != "/sign-in?next=%2Fruns%2Fr%2Fjob%3Fname%3Da" {
		t.Errorf("a stranger is sent to %q", w.Header().Get("Location"))
	}
	for next, want := range map[string]string{
		"/runs/r/job?name=a%20b":    "/runs/r/job?name=a%20b",
		"":                          "/",
		"https://other.example.com": "/",
		"//other.example.com":       "/",
		`/\other.example.com`:       "/",
		"/\t/other.example.com":     "/",
		"javascript:alert(1)":       "/",
	} {
		w, _ := ask(&door{}, "/sign-in", url.Values{"token": {" good\n"}, "next": {next}})
		_, cookies := ask(&door{}, link("/sign-in/provider", "next", next), nil)
		back, _ := ask(&door{}, CallbackPath+"?code=good", nil, cookies...)
		if w.Header().Get("Location") != want || back.Header().Get("Location") != want {
			t.Errorf("%q leads to %q and %q", next, w.Header().Get("Location"), back.Header().Get("Location"))
		}
	}
}

func TestSessionCookie(t *testing.T) {
	d := &door{}
	_, cookies := ask(d, "/sign-in", url.Values{"token": {"good"}})
	if c := cookies[0]; c.Name != "__Host-ingot-session" ||
		!c.Secure || !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Path != "/" || c.Expires.IsZero() {
		t.Errorf("got %v", c)
	}
	if w, _ := ask(d, "/sign-out", url.Values{}, cookies...); len(d.ended) != 1 ||
		d.ended[0] != "session" || !strings.Contains(w.Header().Get("Set-Cookie"), "Max-Age=0") {
		t.Errorf("signing out has ended %q, and set %q", d.ended, w.Header().Get("Set-Cookie"))
	}
}

func TestFailedSignInSaysWhy(t *testing.T) {
	for want, c := range map[string]struct {
		path string
		form url.Values
	}{
		"The token &lt;script&gt; is unknown.": {"/sign-in", url.Values{"token": {"script"}}},
		"began elsewhere":                      {CallbackPath + "?code=good", nil},
		"more than 1 MiB":                      {"/sign-in", url.Values{"token": {strings.Repeat("x", maxForm)}}},
	} {
		if w, cookies := ask(&door{}, c.path, c.form); w.Code < 400 ||
			cookies != nil || !strings.Contains(w.Body.String(), want) {
			t.Errorf("got %d and %v, want %q in:\n%s", w.Code, cookies, want, w.Body)
		}
	}
}

func TestHeaders(t *testing.T) {
	for path, caching := range map[string]string{
		"/sign-in":                "no-store",
		"/runs":                   "no-store",
		"/nowhere":                "no-store",
		"/static/page.js?v=other": "no-store",
		asset("page.js"):          "public, max-age=31536000, immutable",
	} {
		w, _ := ask(&door{}, path, nil)
		if h := w.Header(); h.Get("Cache-Control") != caching || h.Get("Content-Security-Policy") != policy ||
			h.Get("X-Content-Type-Options") != "nosniff" || h.Get("Referrer-Policy") != "same-origin" {
			t.Errorf("%s has %v", path, h)
		}
	}
}
