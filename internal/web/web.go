// Package web is the server's page. It is a client of the API, so a user can do nothing there that the API refuses them.
package web

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/ingot-ci/ingot/internal/api"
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

// New returns the handler of every path that is not the API's.
func New(Options) http.Handler { return http.NotFoundHandler() }
