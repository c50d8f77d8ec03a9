package runner

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/ingot-ci/ingot/job"
)

// openBuildMounts returns the prefix for the ids of a Dockerfile's cache mounts. The
// caller calls finish after the build, and says whether that has ended by itself.
func (e *execution) openBuildMounts(ctx context.Context, index int) (prefix string, finish func(endedByItself bool) error, err error) {
	step := &e.Spec.Steps[index]
	secrets := e.secretValues(index)
	mayMount := bytes.Contains(bytes.ToLower(step.Build.Dockerfile), []byte("mount"))
	// Nothing can look for a secret in such a mount, so it lasts only as long as the layers that may hold one.
	hasFleetingSecret := slices.ContainsFunc(e.stepsWithSecrets(index), func(s job.Step) bool { return s.AlwaysRuns != "" })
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

// removeVolume may fail, as a volume that stays is evicted in time.
func (e *execution) removeVolume(prefix string) {
	_ = e.Daemon.RemoveVolume(e.life, prefix)
}
