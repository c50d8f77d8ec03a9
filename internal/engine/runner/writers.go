package runner

import (
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
)

// A step that is reused does not write its caches again. After a revert, `make` would be
// reused, and the next step would ship what the reverted commit has left in the cache.
// So each step of a job with caches has a note of its latest execution. A step
// with its own inputs has none, as it installs dependencies, of which caches keep every version.

// writerName is empty for a step that needs no note. The instances of a matrix share theirs, as they share their caches.
func (e *execution) writerName(index int) string {
	if len(e.Spec.Sandbox.Caches) == 0 || e.Spec.Steps[index].OwnInputs {
		return ""
	}
	group, _, _ := strings.Cut(e.Spec.Name, "[")
	return fmt.Sprintf("%s %s %d", e.Host, group, index)
}

// writing identifies what a step writes, and into which copies of its caches.
func (e *execution) writing(key job.Key) digest.Digest {
	return digest.FromString(fmt.Sprintf("%s %q", key, e.cacheIDs))
}

func (e *execution) noteCacheWriter(index int, key job.Key) error {
	if name := e.writerName(index); name != "" {
		return e.Cache.SetWriter(name, e.writing(key))
	}
	return nil
}

// isOverwritten reports whether the step has last run with other inputs or volumes, so that its caches hold something else.
func (e *execution) isOverwritten(index int, key job.Key) bool {
	name := e.writerName(index)
	if name == "" {
		return false
	}
	latest, known := e.Cache.Writer(name)
	return known && latest != e.writing(key)
}
