package steps

import (
	"maps"
	"sync"
	"time"

	"github.com/moby/buildkit/client"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// listingDelay is ample time for BuildKit to list the snapshot that a process has left. Until then, a snapshot that is
// missing from a listing may still appear.
const listingDelay = time.Hour

// Disposables knows the snapshots that no later run can use, although their descriptions do not say so: those of
// steps that failed or were abandoned, and the layers of dropped builds. It is safe for concurrent use.
type Disposables struct {
	layers *buildLayers

	mu sync.Mutex
	// abandoned holds the executions whose filesystems no step record leads to, and when each was abandoned.
	abandoned map[job.Execution]time.Time
}

func newDisposables() *Disposables {
	return &Disposables{layers: newBuildLayers(), abandoned: map[job.Execution]time.Time{}}
}

// Abandon records that no later run will use the filesystem of an execution.
func (d *Disposables) Abandon(execution job.Execution) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.abandoned[execution] = time.Now()
}

// DropLayers records that no later build will use the layers that the builds of a generation have made so far.
func (d *Disposables) DropLayers(generation string) {
	d.layers.drop(generation)
}

// Contains reports whether one of BuildKit's snapshots has been abandoned or dropped.
func (d *Disposables) Contains(snapshot *client.UsageInfo) bool {
	if call, isStep := stepcall.ParseDescription(snapshot.Description); isStep {
		d.mu.Lock()
		defer d.mu.Unlock()
		_, isAbandoned := d.abandoned[call.Execution]
		return isAbandoned
	}
	plain, mark := stepcall.CutMark(snapshot.Description)
	return d.layers.isDropped(plain, snapshot.CreatedAt) || d.layers.isDropped(mark, snapshot.CreatedAt)
}

// ForgetMissing takes a complete listing of BuildKit's snapshots, and forgets the snapshots that are gone.
func (d *Disposables) ForgetMissing(listing []*client.UsageInfo, now time.Time) {
	listedSteps := map[job.Execution]bool{}
	oldestLayers := map[string]time.Time{}
	for _, snapshot := range listing {
		if call, isStep := stepcall.ParseDescription(snapshot.Description); isStep {
			listedSteps[call.Execution] = true
			continue
		}
		plain, mark := stepcall.CutMark(snapshot.Description)
		for _, description := range []string{plain, mark} {
			oldest, seen := oldestLayers[description]
			if !seen || snapshot.CreatedAt.Before(oldest) {
				oldestLayers[description] = snapshot.CreatedAt
			}
		}
	}
	d.layers.forget(oldestLayers, now)

	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.abandoned, func(execution job.Execution, abandonedAt time.Time) bool {
		return !listedSteps[execution] && now.Sub(abandonedAt) > listingDelay
	})
}
