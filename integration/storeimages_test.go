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

// Runs share the loading of an image, so it must not depend on a client, which may be suspended.
func TestTheDaemonLoadsAnImageWithoutItsClient(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	image := strings.TrimSpace(s.ok("image", "import", "small:1", smallRoot(t)))
	s.start("daemon", "serve").says("listening on")
	client, err := buildkit.New(t.Context(), "unix://"+filepath.Join(s.home(), "daemon", "ingot.sock"))
	must(t, err)
	defer func() { _ = client.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), patience)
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
