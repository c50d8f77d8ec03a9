package cache

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// buildMounts is the record of the cache mounts that some Dockerfiles share.
// BuildKit makes those itself, so what a build wrote there cannot be taken back.
// Instead, all of them get another name, and so start empty.
type buildMounts struct {
	Name string `json:"name"`
	// EmptiedFor is the last cold run that has renewed the name.
	EmptiedFor string `json:"emptied_for,omitempty"`
	// Writers holds a token for each build that has not ended by itself. One that
	// is still running holds the store's lock of that name.
	Writers []string `json:"writers,omitempty"`
}

// BuildMounts is one build's use of its Dockerfile's cache mounts.
type BuildMounts struct {
	// Name goes before their ids. Former is the name that it has just replaced, or empty.
	Name, Former string
	// Close must be called. Unless the build has ended by itself, no later one sees these mounts.
	Close func(ctx context.Context, endedByItself bool) error
}

// OpenBuildMounts names the mounts of a subject for one build. coldRun is empty, unless that run is to find them empty.
func (c *Cache) OpenBuildMounts(ctx context.Context, subject, coldRun string) (BuildMounts, error) {
	token := rand.Text()
	release, err := c.store.Lock(ctx, token, func() {})
	if err != nil {
		return BuildMounts{}, err
	}
	var opened BuildMounts
	err = c.changeBuildMounts(ctx, subject, func(record *buildMounts) {
		isCold := coldRun != "" && record.EmptiedFor != coldRun
		wasCutOff := slices.ContainsFunc(record.Writers, func(writer string) bool { return c.isUnlocked(ctx, writer) })
		if record.Name == "" || isCold || wasCutOff {
			opened.Former = record.Name
			*record = buildMounts{Name: rand.Text(), EmptiedFor: coldRun}
		}
		record.Writers = append(record.Writers, token)
		opened.Name = record.Name
	})
	if err != nil {
		release()
		return BuildMounts{}, err
	}
	opened.Close = func(ctx context.Context, endedByItself bool) error {
		defer release()
		if !endedByItself {
			return nil
		}
		return c.changeBuildMounts(ctx, subject, func(record *buildMounts) {
			record.Writers = slices.DeleteFunc(record.Writers, func(writer string) bool { return writer == token })
		})
	}
	return opened, nil
}

func (c *Cache) changeBuildMounts(ctx context.Context, subject string, change func(*buildMounts)) error {
	name := c.namespace.Name("build mounts", subject)
	release, err := c.store.Lock(ctx, name, func() {})
	if err != nil {
		return err
	}
	defer release()
	table := cas.NewNotes[buildMounts](c.store, "buildmounts.v1")
	record, _ := table.Get(name)
	change(&record)
	return table.Set(name, record)
}

func (c *Cache) isUnlocked(ctx context.Context, name string) bool {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	release, err := c.store.Lock(ctx, name, giveUp)
	if err != nil {
		return false
	}
	release()
	return true
}
