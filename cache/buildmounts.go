package cache

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// buildMountsRecord is the stored state of the cache mounts that a group of Dockerfiles shares.
//
// BuildKit manages those mounts itself, so Ingot cannot remove what an interrupted build has half written there.
// Instead it gives all the mounts a new name, under which they start empty.
type buildMountsRecord struct {
	Name string `json:"name"`
	// EmptiedFor is the last run with --cold that has renewed the name. Such a run renews it only once.
	EmptiedFor string `json:"emptied_for,omitempty"`
	// Writers holds a token for each build that is running or was interrupted. A running build holds the store's lock
	// that is named after its token.
	Writers []string `json:"writers,omitempty"`
}

// BuildMounts is one build's use of its Dockerfile's cache mounts.
type BuildMounts struct {
	// Name is the prefix for the mounts' IDs.
	Name string
	// Former is the prefix that Name has just replaced, or empty. No later build uses the mounts with that prefix.
	Former string
	// Close must be called when the build has stopped. If the build was interrupted, and so has not ended by itself,
	// no later build sees these mounts.
	Close func(ctx context.Context, endedByItself bool) error
}

// OpenBuildMounts returns the cache mounts for one build. Builds with the same subject share their mounts.
// coldRun is the ID of the build's run if that run is to start with empty mounts, and "" otherwise.
func (c *Cache) OpenBuildMounts(ctx context.Context, subject, coldRun string) (BuildMounts, error) {
	token := rand.Text()
	release, err := c.store.Lock(ctx, token, func() {})
	if err != nil {
		return BuildMounts{}, err
	}

	var mounts BuildMounts
	wasInterrupted := func(writer string) bool { return c.isUnlocked(ctx, writer) }
	err = c.updateBuildMounts(ctx, subject, func(record *buildMountsRecord) {
		mustBeEmpty := coldRun != "" && record.EmptiedFor != coldRun
		mayBeCorrupt := slices.ContainsFunc(record.Writers, wasInterrupted)
		if record.Name == "" || mustBeEmpty || mayBeCorrupt {
			mounts.Former = record.Name
			*record = buildMountsRecord{Name: rand.Text(), EmptiedFor: coldRun}
		}
		record.Writers = append(record.Writers, token)
		mounts.Name = record.Name
	})
	if err != nil {
		release()
		return BuildMounts{}, err
	}

	mounts.Close = func(ctx context.Context, endedByItself bool) error {
		defer release()
		if !endedByItself {
			return nil
		}
		return c.updateBuildMounts(ctx, subject, func(record *buildMountsRecord) {
			record.Writers = slices.DeleteFunc(record.Writers, func(writer string) bool { return writer == token })
		})
	}
	return mounts, nil
}

// updateBuildMounts changes a subject's record under a lock that all processes share.
func (c *Cache) updateBuildMounts(ctx context.Context, subject string, change func(*buildMountsRecord)) error {
	name := c.namespace.Name("build mounts", subject)
	release, err := c.store.Lock(ctx, name, func() {})
	if err != nil {
		return err
	}
	defer release()

	table := cas.NewNotes[buildMountsRecord](c.store, "buildmounts.v1")
	record, _ := table.Get(name)
	change(&record)
	return table.Set(name, record)
}

// isUnlocked reports whether nobody holds one of the store's locks. It does not wait.
func (c *Cache) isUnlocked(ctx context.Context, name string) bool {
	ctx, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	release, err := c.store.Lock(ctx, name, stopWaiting)
	if err != nil {
		return false
	}
	release()
	return true
}
