package remote

import (
	"context"
	"io"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// Build is a program file of ingot, to be offered to a server's agents.
type Build struct {
	File    string
	Version string
	// Platform is OS/ARCH.
	Platform string
}

// PublishRelease signs a build, and sends the program and the signature to the server. The key stays on this machine.
func PublishRelease(ctx context.Context, client *api.Client, build Build, key *signing.Key) error {
	program, err := os.Open(build.File)
	if err != nil {
		return fault.Mistake(err, "")
	}
	defer program.Close()

	described := release.Release{Version: build.Version, Platform: build.Platform}
	described.Digest, err = digest.FromReader(program)
	if err != nil {
		return fault.Mistake(err, "")
	}
	described.Size, _ = program.Seek(0, io.SeekCurrent)
	envelope, err := described.Sign(key)
	if err != nil {
		return fault.Mistake(err, "")
	}

	content := io.NopCloser(io.NewSectionReader(program, 0, described.Size))
	if err := client.Put(ctx, api.ReleaseProject, described.Digest, content); err != nil {
		return client.Explain(err)
	}
	_, err = Call(ctx, client, api.PublishRelease, api.SignedRelease{Envelope: envelope})
	return err
}
