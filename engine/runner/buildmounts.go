package runner

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	buildkit "github.com/moby/buildkit/client"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// openBuildMounts returns the prefix for the ids of a Dockerfile's cache mounts. The
// caller calls finish after the build, and says whether that has ended by itself.
func (e *execution) openBuildMounts(
	ctx context.Context,
	index int,
) (prefix string, finish func(endedByItself bool) error, err error) {
	step := &e.Spec.Steps[index]
	secrets := e.secretValues(index)
	mayMount := bytes.Contains(bytes.ToLower(step.Build.Dockerfile), []byte("mount"))
	// Nothing can look for a secret in such a mount, so it lasts only as long as the layers that may hold one.
	hasFleetingSecret := slices.ContainsFunc(e.stepsWithSecrets(index),
		func(s job.Step) bool { return s.AlwaysRuns != "" })
	if !mayMount || e.Rebuild || hasFleetingSecret || len(secrets) > 0 && step.AlwaysRuns != "" {
		prefix = rand.Text()
		return prefix, func(bool) error {
			if mayMount {
				e.removeVolume(prefix)
			}
			return nil
		}, nil
	}
	subject := e.Host
	if len(secrets) > 0 {
		fingerprint, err := e.Cache.Fingerprint(secrets)
		if err != nil {
			return "", nil, err
		}
		subject = fmt.Sprintf("%s %q %s", e.Host, e.Spec.Name, fingerprint)
	}
	mounts, err := e.Cache.OpenBuildMounts(ctx, subject, e.coldRun())
	if err != nil {
		return "", nil, err
	}
	if mounts.Former != "" {
		e.removeVolume(mounts.Former)
	}
	return mounts.Name, func(endedByItself bool) error { return mounts.Close(e.life, endedByItself) }, nil
}

// mountWriters holds the instructions of a build that have begun with a mount, and have not ended by
// themselves. When one stage fails, BuildKit kills the others in the middle of whatever they are writing.
type mountWriters map[digest.Digest]bool

// follow takes in the news of a build.
func (w mountWriters) follow(status *buildkit.SolveStatus) {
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

// exitCodeInText matches the error of a command that has exited. That of one which was killed goes on with the cause.
var exitCodeInText = regexp.MustCompile(`exit code: (\d+)$`)

func hasEndedByItself(vertex *buildkit.Vertex) bool {
	if vertex.Error == "" {
		return vertex.Completed != nil
	}
	match := exitCodeInText.FindStringSubmatch(vertex.Error)
	if match == nil {
		return false
	}
	code, err := strconv.Atoi(match[1])
	exit := daemon.Exit{Code: code}
	return err == nil && !exit.CutOff()
}

// removeVolume may fail, as a volume that stays is evicted in time.
func (e *execution) removeVolume(prefix string) {
	_ = e.Daemon.RemoveVolume(e.life, prefix)
}
