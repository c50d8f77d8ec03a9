package queue

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/blobs"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// Releases keeps the release of ingot that the agents of each platform are to update to.
type Releases struct {
	audit *auth.AuditLog
	blobs *blobs.Store
}

// NewReleases returns the releases whose binaries are in a store.
func NewReleases(audit *auth.AuditLog, store *blobs.Store) *Releases {
	return &Releases{audit: audit, blobs: store}
}

// releaseSetting names the setting that holds the signed release for a platform.
func releaseSetting(platform string) string { return "release " + platform }

// Publish offers a release, whose binary has been sent, to the agents of its platform.
func (r *Releases) Publish(ctx context.Context, caller *auth.Caller, signed api.SignedRelease) error {
	// The signature is not checked here, as each agent decides whose signature counts.
	published, _, err := release.Open(signed.Envelope, nil)
	if err != nil {
		return refusal.Invalid("%v", err)
	}
	if err := r.blobs.Require(ctx, caller, api.ReleaseProject, []digest.Digest{published.Digest}); err != nil {
		return err
	}
	target := text.Printable(fmt.Sprint(published.Version, " for ", published.Platform, ", ", published.Digest))
	return r.audit.Write(ctx, caller, "publish release", target, func(tx database.Tx) error {
		return tx.Settings().Put(ctx, releaseSetting(text.Printable(published.Platform)), signed.Envelope)
	})
}

// isOutdated reports whether an agent runs an older release than the server.
func isOutdated(profile record.Profile) bool {
	return profile.Version != "" && release.IsNewer(version.Release(), profile.Version)
}
