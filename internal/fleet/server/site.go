package server

import (
	"context"
	"net"
	"net/http"

	"google.golang.org/grpc/test/bufconn"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/web"
)

// pagesPerRequest scales the limit on requests for an address, which behind a proxy all browsers share.
const pagesPerRequest = 5

// site puts the web page beside the API. The page calls that through a listener in memory, on which the caller serves it too.
func (s *Server) site(mux http.Handler) (http.Handler, net.Listener) {
	inner := bufconn.Listen(64 << 10)
	page := web.New(web.Options{
		URL:        s.URL,
		API:        api.InProcess(inner.DialContext),
		Doorkeeper: doorkeeper{s},
		Log:        s.Log,
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		switch {
		case api.Has(r.URL.Path):
			mux.ServeHTTP(w, r)
		case s.pageLimits.allow(address, pagesPerRequest*s.Rate) != nil:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "There are too many requests; try again in a moment.", http.StatusTooManyRequests)
		default:
			page.ServeHTTP(w, r)
		}
	}), inner
}

// serveInner answers the page's calls.
func serveInner(ctx context.Context, mux http.Handler, listener net.Listener) {
	inner := &http.Server{Handler: mux, BaseContext: func(net.Listener) context.Context { return ctx }}
	defer context.AfterFunc(ctx, func() { _ = inner.Close() })()
	_ = inner.Serve(listener)
}
