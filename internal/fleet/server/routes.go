package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// handler answers a bearer that has one of its route's roles. The bearer is nil where the route has none.
type handler func(w http.ResponseWriter, r *http.Request, b *bearer) error

type router struct {
	*Server
	handlers map[*api.Route]handler
}

func (s *Server) routes() *http.ServeMux {
	r := router{s, map[*api.Route]handler{
		api.Health:           s.health,
		api.Keys:             s.publishKeys,
		api.Metrics:          s.metrics.serve,
		api.GetBlob:          s.getBlob,
		api.PutBlob:          s.putBlob,
		api.Hook:             s.receiveHook,
		api.Discovery:        s.publishDiscovery,
		api.IdentityKeys:     s.publishIdentityKeys,
		api.DownloadLog:      s.downloadLog,
		api.DownloadFile:     s.downloadFile,
		api.DownloadEnvelope: s.downloadEnvelope,
	}}
	answer(r, api.Identify, func(_ context.Context, b *bearer, _ api.None) (api.Token, error) { return b.token, nil })
	answer(r, api.MissingBlobs, s.missingBlobs)
	answer(r, api.Submit, s.submit)
	answer(r, api.GetRun, s.getRun)
	answer(r, api.Follow, s.follow)
	perform(r, api.Cancel, s.cancelRun)
	answer(r, api.Rerun, s.rerun)
	answer(r, api.View, s.view)
	answer(r, api.GetForm, s.getForm)
	answer(r, api.Start, s.startManually)
	perform(r, api.Decide, s.decide)
	answer(r, api.ListEnvironments, s.listEnvironments)
	answer(r, api.ListDeployments, s.listDeployments)
	answer(r, api.Deploy, s.deploy)

	answer(r, api.ListRuns, s.listRuns)
	answer(r, api.GetJobs, s.getJobs)
	answer(r, api.GetStatistics, s.getStatistics)
	answer(r, api.GetLog, s.getLog)
	answer(r, api.ReadLog, s.readLog)
	answer(r, api.SearchLog, s.searchLog)
	answer(r, api.ListFiles, s.listFiles)
	answer(r, api.GetTests, s.getTests)
	answer(r, api.GetProvenance, s.getProvenance)

	answer(r, api.Register, s.register)
	answer(r, api.Rotate, s.rotate)
	answer(r, api.Poll, s.poll)
	perform(r, api.Leave, s.leave)
	answer(r, api.Report, s.report)
	perform(r, api.Complete, s.complete)
	perform(r, api.Release, s.release)
	answer(r, api.GetEntry, s.getEntry)
	perform(r, api.PutEntry, s.putEntry)

	answer(r, api.ListPools, s.listPools)
	perform(r, api.PutPool, s.putPool)
	list(r, api.ListProjects, s.db.Projects().List, convert.ToAPIProject)
	perform(r, api.PutProject, s.putProject)
	answer(r, api.ListAgents, s.listAgents)
	perform(r, api.DrainAgent, s.drainAgent)
	perform(r, api.RetireAgent, s.retireAgent)
	perform(r, api.RevokeAgent, s.revokeAgent)
	list(r, api.ListTokens, s.db.Tokens().List, convert.ToAPIToken)
	answer(r, api.CreateToken, s.createToken)
	perform(r, api.RevokeToken, s.revokeToken)
	answer(r, api.ListVariables, s.listVariables)
	perform(r, api.PutVariable, s.putVariable)
	perform(r, api.DeleteVariable, s.deleteVariable)
	answer(r, api.ListAudit, s.listAudit)
	perform(r, api.PublishRelease, s.publishRelease)
	list(r, api.ListRepositories, s.db.Repositories().List, convert.ToAPIRepository)
	perform(r, api.Connect, s.connect)
	perform(r, api.Disconnect, s.disconnect)
	perform(r, api.PutEnvironment, s.putEnvironment)
	perform(r, api.DeleteEnvironment, s.deleteEnvironment)
	list(r, api.ListGrants, s.db.Users().Grants, convert.ToAPIGrant)
	perform(r, api.PutGrant, s.putGrant)
	perform(r, api.DeleteGrant, s.deleteGrant)
	perform(r, api.ForgetUser, s.forgetUser)
	perform(r, api.PutSignIn, s.putSignIn)
	perform(r, api.RotateIdentity, s.rotateIdentity)

	mux := http.NewServeMux()
	for _, route := range api.Routes {
		mux.Handle(route.Verb+" "+route.Path, s.guard(route, r.handlers[route]))
	}
	return mux
}

// guard is the one way to a handler. It decides before any of the body is read.
func (s *Server) guard(route *api.Route, handle handler) http.HandlerFunc {
	errorWriter := connect.NewErrorWriter()
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Otherwise a request that was let in could be held back until long after its token was revoked.
		if route.Verb == http.MethodPost {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.bodyTime))
		}
		b, err := s.letIn(route, r)
		if err == nil {
			err = handle(w, r, b)
		}
		if err != nil {
			_ = errorWriter.Write(w, r, s.refusal(r.Context(), route, err))
		}
	}
}

// letIn checks the token, the rate and the role.
func (s *Server) letIn(route *api.Route, r *http.Request) (b *bearer, err error) {
	if len(route.Roles) > 0 {
		b, err = s.authenticate(r.Context(), r.Header)
	}
	name, _, _ := net.SplitHostPort(r.RemoteAddr)
	if b != nil && err == nil {
		name = b.hash
		b.route = route
	} else if len(route.Roles) == 0 {
		// Behind a proxy, a forge has the same address as any stranger, who does not know its webhook's path.
		name += r.URL.Path
	}
	// A proxy's health check must not suffer for strangers who come through it.
	if route != api.Health {
		if tooMany := s.limits.allow(name, s.Rate); tooMany != nil {
			return nil, tooMany
		}
	}
	if err == nil && b != nil && !b.mayAsk() {
		err = refuse(connect.CodePermissionDenied, "a token of the role %s may not do this", b.role)
	}
	return b, err
}

type bearerKey struct{}

func answer[Request, Response any](
	r router,
	m api.Method[Request, Response],
	do func(context.Context, *bearer, Request) (Response, error),
) {
	procedure := connect.NewUnaryHandler(m.Path,
		func(ctx context.Context, request *connect.Request[Request]) (*connect.Response[Response], error) {
			response, err := do(ctx, ctx.Value(bearerKey{}).(*bearer), *request.Msg)
			if err != nil {
				return nil, r.refusal(ctx, m.Route, err)
			}
			return connect.NewResponse(&response), nil
		}, connect.WithCodec(api.Codec{}), connect.WithCodec(api.CharsetCodec{}),
		connect.WithReadMaxBytes(api.MaxMessage),
		connect.WithCompression("gzip", nil, nil))
	r.handlers[m.Route] = func(w http.ResponseWriter, request *http.Request, b *bearer) error {
		if request.ContentLength > api.MaxMessage {
			return refuse(connect.CodeResourceExhausted, "a request may have %d MiB, and this has more",
				api.MaxMessage>>20)
		}
		request.Body = http.MaxBytesReader(w, request.Body, api.MaxMessage)
		procedure.ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), bearerKey{}, b)))
		return nil
	}
}

func perform[Request any](r router, m api.Method[Request, api.None], do func(context.Context, *bearer, Request) error) {
	answer(r, m, func(ctx context.Context, b *bearer, request Request) (api.None, error) {
		return api.None{}, do(ctx, b, request)
	})
}

func list[R, T any](r router, m api.Method[api.None, api.List[T]], all func(context.Context) ([]R, error), toAPI func(R) T) {
	answer(r, m, func(ctx context.Context, _ *bearer, _ api.None) (api.List[T], error) {
		items, err := all(ctx)
		return listOf(convert.Each(items, toAPI), err)
	})
}

func listOf[T any](items []T, err error) (api.List[T], error) {
	return api.List[T]{Items: append([]T{}, items...)}, err
}

func (s *Server) health(w http.ResponseWriter, r *http.Request, _ *bearer) error {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	s.space.probe()
	if trouble := s.space.trouble(); trouble != "" {
		return api.DiskFull(trouble)
	}
	if s.db.Ping(ctx) != nil {
		return refuse(connect.CodeUnavailable, "the database does not answer")
	}
	_, _ = fmt.Fprintln(w, "ok")
	return nil
}

func (s *Server) publishKeys(w http.ResponseWriter, r *http.Request, _ *bearer) error {
	pool := r.URL.Query().Get("pool")
	if err := s.checkPool(r.Context(), pool); err != nil {
		return err
	}
	keys, err := s.db.Agents().TrustedKeys(r.Context(), pool)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-pem-file")
	for _, key := range append([]string{string(s.key.Public().PEM())}, keys...) {
		_, _ = fmt.Fprint(w, key)
	}
	return nil
}
