package integration

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/client/llb"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

// TestTheDaemonLoadsAnImageWithoutItsClient checks that the daemon never asks a client for an image's blobs. Runs
// share the loading of an image, so it must not depend on one client, which may be suspended.
func TestTheDaemonLoadsAnImageWithoutItsClient(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	image := strings.TrimSpace(env.mustRun("image", "import", "small:1", smallRoot(t)))
	env.start("daemon", "serve").waitFor("listening on")
	client, err := buildkit.New(t.Context(), "unix://"+filepath.Join(env.home(), "daemon", "ingot.sock"))
	must(t, err)
	defer func() { _ = client.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	defer cancel()
	silent := stalledStore{asked: make(chan struct{})}
	go func() {
		select {
		case <-silent.asked:
			cancel()
		case <-ctx.Done():
		}
	}()
	// Writing to the image makes BuildKit load its layers.
	state := llb.OCILayout(stepcall.Store+"/image@"+image, llb.OCIStore("", stepcall.Store)).
		File(llb.Mkdir("/new", 0o755))
	definition, err := state.Marshal(ctx)
	must(t, err)
	options := buildkit.SolveOpt{OCIStores: map[string]content.Store{stepcall.Store: silent}}
	if _, err := client.Solve(ctx, definition, options, nil); err != nil {
		t.Errorf("the daemon has asked its client for the image, or failed: %v", err)
	}
}
