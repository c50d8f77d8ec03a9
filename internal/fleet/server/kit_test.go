package server

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/job"
)

var must = servertest.Must

// TestSuite runs each test of the server on each database.
func TestSuite(t *testing.T) {
	run := func(t *testing.T, database func() string) {
		for name, test := range suite {
			address := database()
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				f := &fixture{
					T: t,
					options: Options{
						Storage: storage.Location{Home: home.At(t.TempDir()), Database: address},
						Lease:   time.Minute,
					},
				}
				f.ctx, f.cancel = context.WithTimeout(context.Background(), 3*time.Minute)
				t.Cleanup(f.cancel)
				test(f)
			})
		}
	}
	t.Run("SQLite", func(t *testing.T) { run(t, func() string { return "" }) })
	t.Run("PostgreSQL", func(t *testing.T) {
		postgres := servertest.StartPostgres(t, "")
		run(t, func() string { return postgres.URL(postgres.Create()) })
	})
}

var suite = map[string]func(*fixture){}

func add(name string, test func(*fixture)) bool {
	suite[name] = test
	return true
}

// fixture is a server on loopback, which a test starts once it has set the options.
type fixture struct {
	*testing.T
	ctx     context.Context
	cancel  func()
	options Options
	server  *Server
	admin   *api.Client
	// socket stays open across restarts, so that no other test takes the port.
	socket *os.File
	stop   func()
}

func (f *fixture) start() *fixture {
	f.Helper()
	if f.socket == nil {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(f, err)
		f.socket, err = listener.File()
		must(f, cmp.Or(err, listener.Close()))
		f.Cleanup(func() {
			f.stop()
			_ = f.socket.Close()
		})
	}
	f.stop = func() {}
	listener, err := net.FileListener(f.socket)
	must(f, err)
	f.options.Log = slog.New(slog.NewTextHandler(f.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	f.options.URL = "http://" + listener.Addr().String()
	f.options.Config.EvidenceRetention = time.Hour
	s, err := Open(f.ctx, f.options)
	must(f, err)
	must(f, s.ClaimHome(f.ctx))
	ctx, cancel := context.WithCancel(f.ctx)
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx, listener, nil) }()
	f.server, f.stop = s, func() {
		f.stop = func() {}
		cancel()
		must(f, <-served)
		s.Close()
	}
	if f.admin == nil {
		token, err := os.ReadFile(f.options.Storage.Home.AdminToken())
		must(f, err)
		f.admin, err = api.NewClient(f.options.URL, "", strings.TrimSpace(string(token)))
		must(f, err)
	}
	return f
}

func call[Request, Response any](
	f *fixture,
	client *api.Client,
	m api.Method[Request, Response],
	request Request,
) Response {
	f.Helper()
	response, err := m.Insist(f.ctx, client, time.Minute, request)
	must(f, err)
	return response
}

func (f *fixture) refused(err error, code connect.Code, text string) {
	f.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		f.Fatalf("got %v, want %s: %s", err, code, text)
	}
}

func failure[T any](_ T, err error) error { return err }

func (f *fixture) token(token api.Token) *api.Client {
	f.Helper()
	token.Expires = time.Now().Add(time.Hour)
	return f.admin.As(call(f, f.admin, api.CreateToken, token).Value)
}

// agent returns one that is online.
func (f *fixture) agent(pool, name string, capabilities ...string) *servertest.StandIn {
	f.Helper()
	agent, err := servertest.Register(f.ctx, f.token(api.Token{Role: api.Registrar, Pool: pool}),
		api.Registration{Name: name}, capabilities...)
	must(f, err)
	must(f, failure(agent.Poll(f.ctx)))
	return agent
}

func (f *fixture) prepare(project, jobs string) api.Submission {
	f.Helper()
	submission, err := servertest.Prepare(f.ctx, f.admin, project, jobs, "content")
	must(f, err)
	return submission
}

func (f *fixture) send(submission api.Submission) string {
	f.Helper()
	accepted := call(f, f.admin, api.Submit, submission)
	if accepted.Run == "" {
		f.Fatal(accepted.Problems)
	}
	return accepted.Run
}

func (f *fixture) submit(jobs string) string {
	f.Helper()
	return f.send(f.prepare("shop", jobs))
}

func (f *fixture) take(agent *servertest.StandIn, name string) *servertest.Lease {
	f.Helper()
	lease, err := agent.Take(f.ctx)
	must(f, err)
	if lease.Task.Spec.Name != name {
		f.Fatalf("the agent has got %s, want %s", lease.Task.Spec.Name, name)
	}
	return lease
}

func (f *fixture) pass(agent *servertest.StandIn, names ...string) {
	f.Helper()
	for _, name := range names {
		lease := f.take(agent, name)
		must(f, cmp.Or(failure(lease.Print(f.ctx, 0, "")), lease.End(f.ctx, job.Passed)))
	}
}

// says waits for an event with a text.
func (f *fixture) says(run, text string) {
	f.Helper()
	var said []string
	ended, err := servertest.Follow(f.ctx, f.admin, run, func(event api.Event) bool {
		said = append(said, event.Text)
		return strings.Contains(event.Text, text)
	})
	if err != nil || ended != nil {
		f.Fatalf("the run has not said %q, but %q (%v)", text, said, err)
	}
}

// story is a run that has ended.
type story struct {
	api.Run
	// fates has "cached" or the status of each job, and log all output.
	fates map[string]string
	log   string
}

// ends checks a run's status, and some of its jobs' as NAME=FATE.
func (f *fixture) ends(run string, status job.Status, fates ...string) story {
	f.Helper()
	s := story{fates: map[string]string{}}
	ended, err := servertest.Follow(f.ctx, f.admin, run, func(event api.Event) bool {
		s.log += string(event.Data)
		if event.Outcome != nil {
			if s.fates[event.Job] != "" {
				f.Errorf("%s has ended twice", event.Job)
			}
			s.fates[event.Job] = map[bool]string{
				true:  "cached",
				false: string(event.Outcome.Status),
			}[event.Outcome.Cached]
		}
		return false
	})
	must(f, err)
	if ended.Status != status {
		f.Fatalf("the run has ended as %s (%s), want %s: %v", ended.Status, ended.Error, status, s.fates)
	}
	for _, fate := range fates {
		if name, want, _ := strings.Cut(fate, "="); s.fates[name] != want {
			f.Fatalf("want %s among %v", fate, s.fates)
		}
	}
	s.Run = *ended
	return s
}

func (f *fixture) equal(got, want string) {
	f.Helper()
	if got != want {
		f.Fatalf("got %q, want %q", got, want)
	}
}
