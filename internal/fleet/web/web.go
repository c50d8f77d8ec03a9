// Package web serves the server's web pages. It is a client of the API, so a user can do nothing on a page that the
// API would refuse them.
//
// Each page has a handler that calls the API and fills a view, and a template in the folder pages that shows the
// view. The compiler does not check the names of fields and methods in templates.
package web

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// CallbackPath is the path to which an identity provider sends a user back.
const CallbackPath = "/sign-in/callback"

// Session is a credential that the API takes as a token.
type Session struct {
	Value   string
	Expires time.Time
}

// Authenticator signs users in and out. The messages of the Connect errors that it returns are shown to the user.
type Authenticator interface {
	// Provider returns the name of the identity provider, or "" if users sign in with tokens only.
	Provider(ctx context.Context) (string, error)
	// Begin starts a sign-in at the provider. It returns where to send the browser, and the state to pass to Finish.
	Begin(ctx context.Context) (location, state string, err error)
	// Finish completes a sign-in, given the query with which the provider has sent the browser back.
	Finish(ctx context.Context, state string, query url.Values) (Session, error)
	// WithToken starts a session for the holder of an API token.
	WithToken(ctx context.Context, token string) (Session, error)
	// End ends a session.
	End(ctx context.Context, session string) error
}

// Options configures the web pages.
type Options struct {
	// URL is where users reach the server. It has no path.
	URL string
	// API is a client without a token. Each request uses it with the user's session.
	API           *api.Client
	Authenticator Authenticator
	Log           *slog.Logger
}

// contentSecurityPolicy lets a page load and run nothing but this server's own files. A sign-in with a provider starts
// from a link, so no form has to leave the site.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// maxFormSize bounds the body of a request.
const maxFormSize = 1 << 20

// site holds what all requests share.
type site struct {
	Options
	// secure is true if users reach the server over HTTPS.
	secure bool
}

// New returns the handler of every path that does not belong to the API.
func New(options Options) http.Handler {
	s := &site{Options: options, secure: strings.HasPrefix(options.URL, "https://")}
	routes := s.denyCrossOrigin(s.routes())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
		routes.ServeHTTP(w, r)
	})
}

func (s *site) routes() http.Handler {
	public := map[string]handler{
		"/":                     notFound,
		"GET /static/{file}":    serveAsset,
		"GET /sign-in":          s.signInPage,
		"POST /sign-in":         s.signInWithToken,
		"GET /sign-in/provider": s.beginSignIn,
		"GET " + CallbackPath:   s.finishSignIn,
		"POST /sign-out":        s.signOut,
	}
	signedIn := map[string]handler{
		"GET /{$}":                 projectsPage,
		"GET /runs":                runsPage,
		"GET /agents":              agentsPage,
		"GET /runs/{run}":          runPage,
		"GET /runs/{run}/job":      jobPage,
		"GET /runs/{run}/lines":    linesFragment,
		"GET /runs/{run}/download": download,
		"GET /runs/{run}/cancel":   confirmCancel,
		"POST /runs/{run}/cancel":  cancel,
		"POST /runs/{run}/rerun":   rerun,
		"GET /runs/{run}/reject":   confirmReject,
		"POST /runs/{run}/reject":  reject,
		"POST /runs/{run}/approve": approve,
		"GET /start":               startPage,
		"POST /start":              start,
		"GET /environments":        environmentsPage,
		"GET /environment":         environmentPage,
		"GET /deploy":              confirmDeploy,
		"POST /deploy":             deploy,
	}

	mux := http.NewServeMux()
	for pattern, serve := range public {
		mux.Handle(pattern, s.httpHandler(serve))
	}
	for pattern, serve := range signedIn {
		mux.Handle(pattern, s.httpHandler(s.requireSession(serve)))
	}
	return mux
}

// denyCrossOrigin wraps a handler so that another site cannot make a browser post a form to it.
func (s *site) denyCrossOrigin(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	// An old browser's Origin header is compared only with the Host header, which a proxy may have changed.
	_ = protection.AddTrustedOrigin(s.URL)
	protection.SetDenyHandler(s.httpHandler(func(*request) error {
		return userError(connect.CodePermissionDenied, "this request came from another site, so nothing was done")
	}))
	return protection.Handler(next)
}
