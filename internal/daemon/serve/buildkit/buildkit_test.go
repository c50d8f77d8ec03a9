package buildkit

import (
	"context"
	"slices"
	"testing"

	"github.com/moby/buildkit/util/imageutil"

	"github.com/ingot-ci/ingot/internal/daemon"
)

func TestAnIdleDaemonLetsGoOfItsLeasesOnImages(t *testing.T) {
	instance := &Instance{durability: &durability{files: daemon.Files{Dir: t.TempDir()}}}
	held := true
	imageutil.AddLease(func(context.Context) error {
		held = false
		return nil
	})
	instance.AddClient()
	instance.MaintainIfIdle()
	if !held {
		t.Error("a client has lost its lease")
	}
	instance.RemoveClient()
	instance.MaintainIfIdle()
	if held {
		t.Error("the lease outlasts all clients")
	}
}

func TestAPublicDaemonAllowsPrivilegedStepsOnlyIfToldTo(t *testing.T) {
	allowsPrivileged := func(settings daemon.Settings) bool {
		return slices.Contains(allowedEntitlements(settings), "security.insecure")
	}
	if !allowsPrivileged(daemon.Settings{}) {
		t.Error("the home's owner cannot run a privileged step")
	}
	if allowsPrivileged(daemon.Settings{Public: true}) {
		t.Error("anyone with a certificate can run a privileged step")
	}
	if !allowsPrivileged(daemon.Settings{Public: true, Offer: daemon.Offer{Privileged: true}}) {
		t.Error("allow-privileged has no effect")
	}
}
