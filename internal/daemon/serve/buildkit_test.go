package serve

import (
	"context"
	"testing"

	"github.com/moby/buildkit/util/imageutil"

	"github.com/ingot-ci/ingot/internal/daemon"
)

func TestAnIdleDaemonLetsGoOfItsLeasesOnImages(t *testing.T) {
	b := &buildKit{durability: &durability{files: daemon.Files{Dir: t.TempDir()}}}
	held := true
	imageutil.AddLease(func(context.Context) error {
		held = false
		return nil
	})
	b.durability.enter()
	b.rest()
	if !held {
		t.Error("a client has lost its lease")
	}
	b.durability.leave()
	b.rest()
	if held {
		t.Error("the lease outlasts all clients")
	}
}
