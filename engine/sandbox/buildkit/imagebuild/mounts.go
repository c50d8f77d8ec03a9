package imagebuild

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/moby/buildkit/client"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
)

// buildMounts is the volumes behind a Dockerfile's `RUN --mount=type=cache`.
type buildMounts struct {
	// prefix starts the id of each volume.
	prefix string
	// close must be called after the build. If the build was interrupted, the volumes may be half written.
	close func(endedByItself bool) error
}

// openMounts picks the volumes for the build.
func (b *Builder) openMounts(ctx context.Context) (buildMounts, error) {
	j := b.Client.Job
	step := b.step()
	if !bytes.Contains(bytes.ToLower(step.Build.Dockerfile), []byte("mount")) {
		return buildMounts{prefix: rand.Text(), close: func(bool) error { return nil }}, nil
	}
	// Nothing can search these volumes for a secret, so they last only as long as the layers that may hold one.
	secrets := j.SecretValues(j.Spec.Steps[:b.Index+1]...)
	alwaysRunsWithSecret := len(secrets) > 0 && step.AlwaysRuns != ""
	if j.Rebuild || b.hasOneRunSecret() || alwaysRunsWithSecret {
		return b.temporaryMounts(), nil
	}

	subject := j.Host
	if len(secrets) > 0 {
		fingerprint, err := j.Cache.Fingerprint(secrets)
		if err != nil {
			return buildMounts{}, err
		}
		subject = fmt.Sprintf("%s %q %s", j.Host, j.Spec.Name, fingerprint)
	}
	kept, err := j.Cache.OpenBuildMounts(ctx, subject, j.ColdRun())
	if err != nil {
		return buildMounts{}, err
	}
	if kept.Former != "" {
		b.removeVolumes(kept.Former)
	}
	return buildMounts{
		prefix: kept.Name,
		close:  func(endedByItself bool) error { return kept.Close(b.Life, endedByItself) },
	}, nil
}

// temporaryMounts returns volumes that start empty, and are removed after the build.
func (b *Builder) temporaryMounts() buildMounts {
	prefix := rand.Text()
	remove := func(bool) error {
		b.removeVolumes(prefix)
		return nil
	}
	return buildMounts{prefix: prefix, close: remove}
}

// removeVolumes ignores a failure, as a volume that stays is evicted in time.
func (b *Builder) removeVolumes(prefix string) {
	_ = b.Client.Daemon.RemoveVolume(b.Life, prefix)
}

// mountWriters holds the instructions of a build that have begun with a mount, and have not ended by themselves. When
// one stage fails, BuildKit kills the others in the middle of whatever they are writing.
type mountWriters map[digest.Digest]bool

// update takes in a piece of the build's progress.
func (w mountWriters) update(status *client.SolveStatus) {
	for _, vertex := range status.Vertexes {
		if vertex.Started == nil || !strings.Contains(vertex.Name, "--mount") {
			continue
		}
		if hasEndedByItself(vertex) {
			delete(w, vertex.Digest)
		} else {
			w[vertex.Digest] = true
		}
	}
}

func hasEndedByItself(vertex *client.Vertex) bool {
	if vertex.Error == "" {
		return vertex.Completed != nil
	}
	code, exited := buildkiterr.VertexExitCode(vertex.Error)
	return exited && !isCutOff(code)
}
