package database

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
)

// grain is how old a row's last use must be for another to be noted.
const grain = time.Hour

// Entries returns those of some results, steps, cache mounts or notes that are there.
func (tx Tx) Entries(ctx context.Context, project string, names ...string) (map[string][]byte, error) {
	type entry struct {
		name string
		data []byte
		used time.Time
	}
	found := map[string][]byte{}
	return found, inBatches(project, names, func(list string, args []any) error {
		entries, err := all(ctx, tx, func(e *entry) []any { return []any{&e.name, &e.data, (*moment)(&e.used)} },
			"SELECT name, data, used FROM entries WHERE project = $1 AND name IN ("+list+")", args...)
		for _, e := range entries {
			found[e.name] = e.data
			if time.Since(e.used) > grain && err == nil {
				err = tx.do(ctx, "UPDATE entries SET used = $3 WHERE project = $1 AND name = $2", project, e.name,
					now())
			}
		}
		return err
	})
}

// PutEntry replaces one.
func (tx Tx) PutEntry(ctx context.Context, project, name string, data []byte) error {
	return tx.do(ctx, "INSERT INTO entries VALUES ($1, $2, $3, $4) ON CONFLICT (project, name) DO UPDATE SET data = $3, used = $4", project, name, data, now())
}

// RevokeSteps voids the executions of some steps so far, wherever they are cached.
func (tx Tx) RevokeSteps(ctx context.Context, steps ...digest.Digest) (err error) {
	for _, step := range slices.Sorted(slices.Values(steps)) {
		err = cmp.Or(err, tx.do(ctx, "INSERT INTO revocations VALUES ($1, "+tx.clock()+
			") ON CONFLICT (step) DO UPDATE SET time = excluded.time", step))
	}
	return err
}

// everyStep stands for all in revocations.
const everyStep = "all"

// ForgetAll drops all results, steps and cache mounts, and revokes every step.
func (tx Tx) ForgetAll(ctx context.Context) error {
	return cmp.Or(tx.do(ctx, "DELETE FROM entries"), tx.RevokeSteps(ctx, everyStep))
}

// Revocations returns when each of some steps was last revoked by the database's clock, or the zero time.
func (tx Tx) Revocations(ctx context.Context, steps []digest.Digest) ([]time.Time, error) {
	type revocation struct {
		step digest.Digest
		time time.Time
	}
	times := make([]time.Time, len(steps))
	return times, inBatches(everyStep, steps, func(list string, args []any) error {
		found, err := all(ctx, tx, func(r *revocation) []any { return []any{&r.step, (*moment)(&r.time)} },
			"SELECT step, time FROM revocations WHERE step IN ($1, "+list+")", args...)
		for _, r := range found {
			for i, step := range steps {
				if (r.step == step || r.step == everyStep) && r.time.After(times[i]) {
					times[i] = r.time
				}
			}
		}
		return err
	})
}

// ExpireRevocations makes one revocation of every step out of those before a time.
func (tx Tx) ExpireRevocations(ctx context.Context, before time.Time) error {
	if expired, err := tx.exec(ctx, "DELETE FROM revocations WHERE time < $1 AND step <> $2", before.UnixMilli(), everyStep); err != nil || !expired {
		return err
	}
	return tx.do(ctx, "INSERT INTO revocations VALUES ($1, $2) ON CONFLICT (step) DO UPDATE SET time = $2 WHERE revocations.time < $2", everyStep, before.UnixMilli())
}

// ExpireEntries drops those that were last used before a time.
func (tx Tx) ExpireEntries(ctx context.Context, before time.Time) error {
	return tx.do(ctx, "DELETE FROM entries WHERE used < $1", before.UnixMilli())
}
