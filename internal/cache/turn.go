package cache

import (
	"context"
	"fmt"

	"github.com/ingot-ci/ingot/internal/cas"
)

// Overtaken says why a job is skipped when a newer run has had its group.
func Overtaken(newer, group string) string {
	return fmt.Sprintf("the newer run %s has had the concurrency group %q", newer, group)
}

// TakeTurn waits until no other job of the project holds a concurrency group.
// If a run that began after this one has had the group, it returns that run,
// and no turn. Scopes share their groups, as they share what they deploy to.
func (c *Cache) TakeTurn(ctx context.Context, group string, run func() string, waiting func()) (release func(), newer string, err error) {
	name := Namespace{Project: c.namespace.Project}.Name("concurrency", group)
	if release, err = c.store.Lock(ctx, name, waiting); err != nil {
		return nil, "", err
	}
	// An older run's lease keeps this record for as long as it matters.
	latest := cas.NewTable[string](c.store, "concurrency.v1")
	if last, _ := latest.Get(name); last > run() {
		release()
		return nil, last, nil
	}
	if err := latest.Set(name, run()); err != nil {
		release()
		return nil, "", err
	}
	return release, "", nil
}
