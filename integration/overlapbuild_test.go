package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/platforms"
	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/client/llb/sourceresolver"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/opencontainers/go-digest"
)

// stalledStore is a store of images that never answers. It sends on asked when BuildKit first asks it about a blob.
type stalledStore struct {
	content.Store
	asked chan struct{}
}

func (s stalledStore) Info(ctx context.Context, _ digest.Digest) (content.Info, error) {
	select {
	case s.asked <- struct{}{}:
	case <-ctx.Done():
	}
	<-ctx.Done()
	return content.Info{}, ctx.Err()
}

// stallLookup stands in for another run, which is in the middle of looking up an image in the home's daemon.
// BuildKit makes any build that needs the image wait for that same lookup. die cuts the stand-in's connection.
func (e *testEnv) stallLookup(ref string) (die func()) {
	t := e.t
	conn, err := e.dialDaemon()
	must(t, err)
	client, err := buildkit.New(t.Context(), "",
		buildkit.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }))
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	store := stalledStore{asked: make(chan struct{})}
	platform := platforms.Normalize(platforms.DefaultSpec())
	ended := make(chan error, 1)
	go func() {
		_, err := client.Build(t.Context(), buildkit.SolveOpt{
			OCIStores: map[string]content.Store{"stalled": store},
		}, "", func(ctx context.Context, c gateway.Client) (*gateway.Result, error) {
			_, _, _, err := c.ResolveImageConfig(ctx, ref,
				sourceresolver.Opt{OCILayoutOpt: &sourceresolver.ResolveOCILayoutOpt{
					Platform: &platform,
					Store: sourceresolver.ResolveImageConfigOptStore{
						SessionID: c.BuildOpts().SessionID,
						StoreID:   "stalled",
					},
				}})
			return nil, err
		}, nil)
		ended <- err
	}()
	select {
	case <-store.asked:
	case err := <-ended:
		t.Fatalf("the lookup has not stalled: %v", err)
	}
	return func() { _ = conn.Close() }
}

func TestABuildOutlastsARunThatDiesWhileLoadingItsBase(t *testing.T) {
	t.Parallel()
	for _, job := range []string{"{build: {}}", "{build: {}, reuse: false}"} {
		// A build announces its lookup a moment before it joins the stalled one. If the other run dies within
		// that moment, the build passes undisturbed and shows nothing, so the round is repeated.
		eventually(t, func() error {
			fromDaemon := buildBesideADyingRun(newTestEnv(t), job)
			if !lostConnection.MatchString(fromDaemon) {
				return errors.New("the build has not shared the lookup of the run that died")
			}
			return nil
		})
	}
}

// lostConnection matches the error that BuildKit gives to a build whose image was to come from a run that died.
var lostConnection = regexp.MustCompile(`Unavailable: |Canceled: |code = Unavailable|code = Canceled`)

// buildBesideADyingRun runs a build job while another run dies in the lookup of the build's base image.
// It requires the job to pass, and returns all that the daemon sent to the command. The job's own output would
// not do, as it leaves out both the lookup and its failure.
func buildBesideADyingRun(env *testEnv, job string) string {
	// The first run starts the daemon.
	env.writePipeline("  start: {run: 'true'}\n")
	env.mustRun("run")
	env.write("Dockerfile", "FROM small:1\nRUN echo built\n")
	env.writePipeline("  image: " + job + "\n")
	base := strings.TrimSpace(env.mustRun("image", "import", "small:1", smallRoot(env.t)))

	die := env.stallLookup("docker.io/library/small:1@" + base)
	socket, fromDaemon := env.tapDaemon()
	run := env.start("run", "--host", "unix://"+socket)
	eventually(env.t, func() error {
		if !strings.Contains(fromDaemon.String(), "load metadata for ") {
			return fmt.Errorf("the build has not begun to look up its base:\n%s", run.stderr.String())
		}
		return nil
	})
	if lostConnection.MatchString(fromDaemon.String()) {
		env.t.Fatal("the daemon tells of a lost connection before any is lost, so that is no sign of a shared lookup")
	}
	die()
	run.exits(0).waitFor(" built")
	return fromDaemon.String()
}

// dialDaemon connects to the socket of the home's daemon.
func (e *testEnv) dialDaemon() (net.Conn, error) {
	return (&net.Dialer{}).DialContext(e.t.Context(), "unix", filepath.Join(e.home(), "daemon", "ingot.sock"))
}

// tapDaemon returns a socket that leads to the home's daemon, and a copy of all that the daemon sends through it.
func (e *testEnv) tapDaemon() (socket string, fromDaemon *syncBuffer) {
	// The environment's own folder has too long a path for a socket.
	folder, err := os.MkdirTemp("", "tap")
	must(e.t, err)
	socket = filepath.Join(folder, "sock")
	listener, err := (&net.ListenConfig{}).Listen(e.t.Context(), "unix", socket)
	must(e.t, err)
	e.t.Cleanup(func() {
		_ = listener.Close()
		_ = os.RemoveAll(folder)
	})

	fromDaemon = &syncBuffer{}
	relay := func(command net.Conn) {
		defer func() { _ = command.Close() }()
		daemon, err := e.dialDaemon()
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(daemon, command)
			_ = daemon.Close()
		}()
		_, _ = io.Copy(io.MultiWriter(fromDaemon, command), daemon)
	}
	go func() {
		for {
			command, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(command)
		}
	}()
	return socket, fromDaemon
}
