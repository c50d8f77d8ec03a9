package database

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

// grain is how old a row's last use must be for another to be noted.
const grain = time.Hour

// Blob is one that a project has.
type Blob struct {
	Project string
	Digest  digest.Digest
	Size    int64
	Used    time.Time
}

func blobColumns(b *Blob) []any { return []any{&b.Project, &b.Digest, &b.Size, (*moment)(&b.Used)} }

// AddBlob comes after its content is stored.
func (tx Tx) AddBlob(ctx context.Context, b Blob) error {
	return tx.do(ctx, "INSERT INTO blobs VALUES ($1, $2, $3, $4) ON CONFLICT (project, digest) DO UPDATE SET used = $4", b.Project, b.Digest, b.Size, now())
}

// inBatches calls use with "$2, $3, …" for some of the names, and their values after the first.
func inBatches[T ~string](first string, names []T, use func(list string, args []any) error) error {
	for batch := range slices.Chunk(names, 50) {
		marks, args := make([]string, len(batch)), []any{first}
		for i, d := range batch {
			marks[i], args = fmt.Sprint("$", i+2), append(args, string(d))
		}
		if err := use(strings.Join(marks, ", "), args); err != nil {
			return err
		}
	}
	return nil
}

func without(digests []digest.Digest, found map[digest.Digest]bool) []digest.Digest {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(digests))), func(d digest.Digest) bool { return found[d] })
}

// MissingBlobs counts as a use of the others.
func (tx Tx) MissingBlobs(ctx context.Context, project string, digests []digest.Digest) ([]digest.Digest, error) {
	found := map[digest.Digest]bool{}
	err := inBatches(project, digests, func(list string, args []any) error {
		blobs, err := all(ctx, tx, blobColumns, "SELECT * FROM blobs WHERE project = $1 AND digest IN ("+list+")", args...)
		for _, b := range blobs {
			if found[b.Digest] = true; time.Since(b.Used) > grain && err == nil {
				found[b.Digest], err = tx.exec(ctx, "UPDATE blobs SET used = $3 WHERE project = $1 AND digest = $2", project, b.Digest, now())
			}
		}
		return err
	})
	return without(digests, found), err
}

// Blob returns one, and does not count as a use.
func (tx Tx) Blob(ctx context.Context, project string, d digest.Digest) (Blob, error) {
	return one(ctx, tx, blobColumns, "SELECT * FROM blobs WHERE project = $1 AND digest = $2", project, d)
}

// DropBlob is for one whose content is lost.
func (tx Tx) DropBlob(ctx context.Context, project string, d digest.Digest) error {
	return tx.do(ctx, "DELETE FROM blobs WHERE project = $1 AND digest = $2", project, d)
}

// ExpireBlobs drops some that were last used before a time, and returns them. Releases stay.
func (tx Tx) ExpireBlobs(ctx context.Context, before time.Time) ([]Blob, error) {
	return all(ctx, tx, blobColumns, `DELETE FROM blobs WHERE (project, digest) IN (
		SELECT project, digest FROM blobs WHERE used < $1 AND project NOT LIKE '.%' LIMIT 100`+tx.skipLocked()+") RETURNING *", before.Add(-grain).UnixMilli())
}

// Grant lets a job read blobs.
func (tx Tx) Grant(ctx context.Context, task string, digests ...digest.Digest) error {
	return inBatches(task, digests, func(list string, args []any) error {
		return tx.do(ctx, "INSERT INTO grants VALUES ($1, "+strings.ReplaceAll(list, ", ", "), ($1, ")+") ON CONFLICT DO NOTHING", args...)
	})
}

// Ungranted returns those blobs that a job may not read.
func (tx Tx) Ungranted(ctx context.Context, task string, digests []digest.Digest) ([]digest.Digest, error) {
	found := map[digest.Digest]bool{}
	err := inBatches(task, digests, func(list string, args []any) error {
		granted, err := all(ctx, tx, only[digest.Digest], "SELECT digest FROM grants WHERE task = $1 AND digest IN ("+list+")", args...)
		for _, d := range granted {
			found[d] = true
		}
		return err
	})
	return without(digests, found), err
}

// Entries returns those of some results, steps, cache mounts or notes that are there.
func (tx Tx) Entries(ctx context.Context, project string, names ...string) (map[string][]byte, error) {
	type entry struct {
		name string
		data []byte
		used time.Time
	}
	found := map[string][]byte{}
	return found, inBatches(project, names, func(list string, args []any) error {
		entries, err := all(ctx, tx, func(e *entry) []any { return []any{&e.name, &e.data, (*moment)(&e.used)} }, "SELECT name, data, used FROM entries WHERE project = $1 AND name IN ("+list+")", args...)
		for _, e := range entries {
			if found[e.name] = e.data; time.Since(e.used) > grain && err == nil {
				err = tx.do(ctx, "UPDATE entries SET used = $3 WHERE project = $1 AND name = $2", project, e.name, now())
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
		err = cmp.Or(err, tx.do(ctx, "INSERT INTO revocations VALUES ($1, $2) ON CONFLICT (step) DO UPDATE SET time = $2", step, now()))
	}
	return err
}

// everyStep stands for all in revocations.
const everyStep = "all"

// ForgetAll drops all results, steps and cache mounts, and revokes every step.
func (tx Tx) ForgetAll(ctx context.Context) error {
	return cmp.Or(tx.do(ctx, "DELETE FROM entries"), tx.RevokeSteps(ctx, everyStep))
}

// Revocations returns when each of some steps was last revoked, or the zero time.
func (tx Tx) Revocations(ctx context.Context, steps []digest.Digest) ([]time.Time, error) {
	type revocation struct {
		step digest.Digest
		time time.Time
	}
	times := make([]time.Time, len(steps))
	return times, inBatches(everyStep, steps, func(list string, args []any) error {
		found, err := all(ctx, tx, func(r *revocation) []any { return []any{&r.step, (*moment)(&r.time)} }, "SELECT step, time FROM revocations WHERE step IN ($1, "+list+")", args...)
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
