package database

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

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
	return tx.do(ctx, "INSERT INTO blobs VALUES ($1, $2, $3, $4) ON CONFLICT (project, digest) DO UPDATE SET used = $4",
		b.Project, b.Digest, b.Size, now())
}

func without(digests []digest.Digest, found map[digest.Digest]bool) []digest.Digest {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(digests))),
		func(d digest.Digest) bool { return found[d] })
}

// MissingBlobs counts as a use of the others.
func (tx Tx) MissingBlobs(ctx context.Context, project string, digests []digest.Digest) ([]digest.Digest, error) {
	found := map[digest.Digest]bool{}
	err := inBatches(project, digests, func(list string, args []any) error {
		blobs, err := all(ctx, tx, blobColumns, "SELECT * FROM blobs WHERE project = $1 AND digest IN ("+list+")",
			args...)
		for _, b := range blobs {
			found[b.Digest] = true
			if time.Since(b.Used) > grain && err == nil {
				found[b.Digest], err = tx.exec(ctx, "UPDATE blobs SET used = $3 WHERE project = $1 AND digest = $2",
					project, b.Digest, now())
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
		SELECT project, digest FROM blobs WHERE used < $1 AND project NOT LIKE '.%' LIMIT 100`+
		tx.skipLocked()+") RETURNING *", before.Add(-grain).UnixMilli())
}

// GrantBlobs lets a job read blobs.
func (tx Tx) GrantBlobs(ctx context.Context, task string, digests ...digest.Digest) error {
	return inBatches(task, digests, func(list string, args []any) error {
		return tx.do(ctx, "INSERT INTO grants VALUES ($1, "+strings.ReplaceAll(list, ", ",
			"), ($1, ")+") ON CONFLICT DO NOTHING", args...)
	})
}

// Ungranted returns those blobs that a job may not read.
func (tx Tx) Ungranted(ctx context.Context, task string, digests []digest.Digest) ([]digest.Digest, error) {
	found := map[digest.Digest]bool{}
	err := inBatches(task, digests, func(list string, args []any) error {
		granted, err := all(ctx, tx, only[digest.Digest],
			"SELECT digest FROM grants WHERE task = $1 AND digest IN ("+list+")", args...)
		for _, d := range granted {
			found[d] = true
		}
		return err
	})
	return without(digests, found), err
}
