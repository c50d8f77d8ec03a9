package integration

import (
	"context"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/platforms"
	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/client/llb/sourceresolver"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/opencontainers/go-digest"
)

// stalledStore never answers when it is asked about a blob.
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

// stallLookup stands for a run that is in the middle of looking up an image. die cuts its connection.
func (s *site) stallLookup(ref string) (die func()) {
	t := s.t
	conn, err := (&net.Dialer{}).DialContext(t.Context(), "unix", filepath.Join(s.home(), "daemon", "ingot.sock"))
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
		s := newSite(t)
		s.pipeline("  start: {run: 'true'}\n")
		s.ok("run")
		s.write("Dockerfile", "FROM small:1\nRUN echo built\n")
		s.pipeline("  image: " + job + "\n")
		die := s.stallLookup("docker.io/library/small:1@" +
			strings.TrimSpace(s.ok("image", "import", "small:1", smallRoot(t))))
		run := s.start("run").says("> build Dockerfile")
		// Nothing shows when the build has joined the lookup. If it is later than this, it passes undisturbed.
		time.Sleep(time.Second)
		die()
		run.exits(0).says(" built")
	}
}
