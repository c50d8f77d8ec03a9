package runner

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
)

// A step that is reused does not write its caches again. After a revert, `make` would be
// reused, and the next step would ship what the reverted commit has left in the cache.
// So each step of a job with caches has a note of its latest execution. A step with its own inputs
// has none unless it builds, as it then installs dependencies, of which caches keep every version.
//
// Another job may replace that output too. So each volume has a generation, which is part of
// those notes. It changes when a job with other variables calls a build tool there, and when a shell opens.

// otherBuilders matches the commands besides make and the like that may replace their output in a cache.
var otherBuilders = regexp.MustCompile(`\bcargo\s+(\+\S+\s+)?(build|test|install)\b|\.(ba)?sh\b`)

func callsBuilder(step job.Step) bool {
	return trustsMtimes.MatchString(step.Run) || otherBuilders.MatchString(step.Run)
}

// mayBuild reports whether a step's script shows any sign of building into one of its caches.
func (e *execution) mayBuild(step *job.Step) bool {
	if callsBuilder(*step) {
		return true
	}
	return slices.ContainsFunc(e.Spec.Sandbox.Caches, func(mount job.Cache) bool {
		return strings.Contains(step.Run, mount.Path)
	})
}

// positionOf counts the steps before one, without those that an `if` has skipped. Steps that are
// alternatives, such as `make debug` and `make release`, so count as one step whose script has changed.
func (e *execution) positionOf(index int) int {
	position := 0
	for _, step := range e.Spec.Steps[:index] {
		if !step.Skip {
			position++
		}
	}
	return position
}

// writerName is empty for a step that needs no note. The instances of a matrix share theirs, as they do their caches.
func (e *execution) writerName(index int) string {
	step := &e.Spec.Steps[index]
	onlyInstalls := step.OwnInputs && !e.mayBuild(step)
	// A rebuild has volumes of its own, which go with it.
	if len(e.Spec.Sandbox.Caches) == 0 || onlyInstalls || e.Rebuild {
		return ""
	}
	group, _, _ := strings.Cut(e.Spec.Name, "[")
	return fmt.Sprintf("%s %s %d", e.Host, group, e.positionOf(index))
}

func (e *execution) generationName(volume string) string { return e.Host + " generation of " + volume }

// writing identifies what a step writes, and into which copies of its caches.
func (e *execution) writing(key job.Key) digest.Digest {
	generations := map[string]digest.Digest{}
	for _, volume := range e.cacheIDs {
		generations[volume], _ = e.Cache.Writer(e.generationName(volume))
	}
	return digest.FromString(fmt.Sprintf("%s %q", key, generations))
}

// noteCacheWriter is called before each execution of a step, also one that nothing will reuse.
func (e *execution) noteCacheWriter(index int) error {
	name := e.writerName(index)
	if name == "" {
		return nil
	}
	// The generation starts with the job's first note, or its build would outdate its own earlier steps.
	if slices.ContainsFunc(e.Spec.Steps, callsBuilder) {
		if err := e.noteBuilder(variablesOf(e.Spec)); err != nil {
			return err
		}
	}
	return e.Cache.SetWriter(name, e.writing(e.Spec.StepKey(index, e.last)))
}

// noteBuilder starts a new generation of each of the job's volumes in which the latest build had other variables.
func (e *execution) noteBuilder(variables string) error {
	builder := digest.FromString(variables)
	for _, volume := range e.cacheIDs {
		name := e.Host + " builder of " + volume
		latest, _ := e.Cache.Writer(name)
		if latest == builder {
			continue
		}
		if err := e.Cache.SetWriter(e.generationName(volume), digest.FromString(rand.Text())); err != nil {
			return err
		}
		if err := e.Cache.SetWriter(name, builder); err != nil {
			return err
		}
	}
	return nil
}

// isOverwritten reports whether the step's caches may hold something else than it wrote under this key.
func (e *execution) isOverwritten(index int, key job.Key) bool {
	name := e.writerName(index)
	if name == "" {
		return false
	}
	latest, known := e.Cache.Writer(name)
	return known && latest != e.writing(key)
}
