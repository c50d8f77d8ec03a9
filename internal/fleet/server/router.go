package server

import (
	"context"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
)

// handler answers a caller to whom its route is open. The caller is nil for a route that is open to anyone.
type handler func(w http.ResponseWriter, r *http.Request, caller *auth.Caller) error

// router collects a handler for each route of the API, and puts the guard in front of them all.
type router struct {
	guard      *auth.Guard
	translator *refusal.Translator
	// bodyTimeout is how long the body of a POST may take to come.
	bodyTimeout time.Duration
	handlers    map[*api.Route]handler
}

func newRouter(guard *auth.Guard, translator *refusal.Translator, bodyTimeout time.Duration) *router {
	return &router{guard: guard, translator: translator, bodyTimeout: bodyTimeout, handlers: map[*api.Route]handler{}}
}

// handle sets the handler of a route that is plain HTTP.
func (r *router) handle(route *api.Route, h handler) { r.handlers[route] = h }

// mux returns the handler of all routes.
func (r *router) mux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range api.Routes {
		mux.Handle(route.Verb+" "+route.Path, r.guarded(route, r.handlers[route]))
	}
	return mux
}

// guarded is the only way to a handler. The guard decides before any of the request's body is read.
func (r *router) guarded(route *api.Route, h handler) http.HandlerFunc {
	errorWriter := connect.NewErrorWriter()
	serve := func(w http.ResponseWriter, request *http.Request) error {
		caller, err := r.guard.Check(route, request)
		if err != nil {
			return err
		}
		return h(w, request, caller)
	}

	return func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Without a deadline, a request that was let in could be held back until long after its token was revoked.
		if route.Verb == http.MethodPost {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(r.bodyTimeout))
		}
		if err := serve(w, request); err != nil {
			_ = errorWriter.Write(w, request, r.translator.Translate(request.Context(), route.Path, err))
		}
	}
}

// callerKey is the key under which a request's context carries its caller through the connect library.
type callerKey struct{}

// handleCall sets the handler of a procedure, which takes and returns JSON.
func handleCall[Request, Response any](
	r *router, method api.Method[Request, Response],
	call func(context.Context, *auth.Caller, Request) (Response, error),
) {
	unary := func(ctx context.Context, request *connect.Request[Request]) (*connect.Response[Response], error) {
		response, err := call(ctx, ctx.Value(callerKey{}).(*auth.Caller), *request.Msg)
		if err != nil {
			return nil, r.translator.Translate(ctx, method.Path, err)
		}
		return connect.NewResponse(&response), nil
	}
	procedure := connect.NewUnaryHandler(method.Path, unary,
		connect.WithCodec(api.Codec{}),
		connect.WithCodec(api.CharsetCodec{}),
		connect.WithReadMaxBytes(api.MaxMessage),
		// This turns compression off.
		connect.WithCompression("gzip", nil, nil),
	)

	r.handle(method.Route, func(w http.ResponseWriter, request *http.Request, caller *auth.Caller) error {
		if request.ContentLength > api.MaxMessage {
			return refusal.Exhausted("a request may have %d MiB, and this has more", api.MaxMessage>>20)
		}
		request.Body = http.MaxBytesReader(w, request.Body, api.MaxMessage)
		ctx := context.WithValue(request.Context(), callerKey{}, caller)
		procedure.ServeHTTP(w, request.WithContext(ctx))
		return nil
	})
}

// handleAction is handleCall for a procedure that returns nothing.
func handleAction[Request any](
	r *router, method api.Method[Request, api.None], act func(context.Context, *auth.Caller, Request) error,
) {
	handleCall(r, method, func(ctx context.Context, caller *auth.Caller, request Request) (api.None, error) {
		return api.None{}, act(ctx, caller, request)
	})
}

// handleList is handleCall for a procedure that returns a list.
func handleList[Request, Item any](
	r *router, method api.Method[Request, api.List[Item]],
	list func(context.Context, *auth.Caller, Request) ([]Item, error),
) {
	handleCall(r, method, func(ctx context.Context, caller *auth.Caller, request Request) (api.List[Item], error) {
		items, err := list(ctx, caller, request)
		// The JSON of an empty list is [], and not null.
		if items == nil {
			items = []Item{}
		}
		return api.List[Item]{Items: items}, err
	})
}
