// Package web is the server's page. It is a client of the API, so a user can do nothing there that the API refuses them.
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

// CallbackPath is where a provider sends a user back to.
const CallbackPath = "/sign-in/callback"

// Session is a credential that the API takes as a token.
type Session struct {
	Value   string
	Expires time.Time
}

// Doorkeeper signs users in. Its errors are Connect's, and fit to be shown.
type Doorkeeper interface {
	// Provider names whoever vouches for users. It is empty where there are only tokens.
	Provider(ctx context.Context) (string, error)
	// Begin returns where to send a browser, and what that has to bring back to Finish.
	Begin(ctx context.Context) (location, state string, err error)
	Finish(ctx context.Context, state string, query url.Values) (Session, error)
	WithToken(ctx context.Context, token string) (Session, error)
	End(ctx context.Context, session string) error
}

// Options configures the page.
type Options struct {
	// URL is where users reach the server. It has no path.
	URL string
	// API has no token.
	API        *api.Client
	Doorkeeper Doorkeeper
	Log        *slog.Logger
}

// policy lets nothing run or load but the page's own files. Signing in with a provider starts from a link, so no form leaves the site.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

const maxForm = 1 << 20

type site struct {
	Options
	secure bool
}

// New returns the handler of every path that is not the API's.
func New(options Options) http.Handler {
	s := &site{options, strings.HasPrefix(options.URL, "https://")}
	mux := http.NewServeMux()
	for pattern, serve := range map[string]handler{
		"GET /static/{file}": serveAsset, "/": notFound,
		"GET /sign-in": s.signInPage, "POST /sign-in": s.signInWithToken, "POST /sign-out": s.signOut,
		"GET /sign-in/provider": s.beginSignIn, "GET " + CallbackPath: s.finishSignIn,
	} {
		mux.Handle(pattern, s.public(serve))
	}
	for pattern, serve := range map[string]handler{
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
		"POST /runs/{run}/reject":  decide(true),
		"POST /runs/{run}/approve": decide(false),
		"GET /start":               startPage,
		"POST /start":              start,
		"GET /environments":        environmentsPage,
		"GET /environment":         environmentPage,
		"GET /deploy":              confirmDeploy,
		"POST /deploy":             deploy,
	} {
		mux.Handle(pattern, s.public(s.private(serve)))
	}
	protection := http.NewCrossOriginProtection()
	// A proxy may have changed the Host header, which is all that an old browser's Origin is compared with.
	_ = protection.AddTrustedOrigin(options.URL)
	protection.SetDenyHandler(s.public(func(*visit) error {
		return refuse(connect.CodePermissionDenied, "this request came from another site, so nothing was done")
	}))
	protected := protection.Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		protected.ServeHTTP(w, r)
	})
}
