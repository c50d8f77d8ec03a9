package engine

import (
	"context"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/frozen"
	"github.com/ingot-ci/ingot/internal/translate"
)

// frozenSource is the source as it was when the run began.
type frozenSource struct {
	// mu also guards the run's Source.
	mu   sync.Mutex
	sets *frozen.Store
	// whole identifies all files, once a job that may execute has caches.
	whole digest.Digest
}

// freeze makes sure that the store has a job's files, and returns their archives.
func (r *run) freeze(ctx context.Context, j *jobRun) (archives map[digest.Digest]translate.Files, whole digest.Digest, err error) {
	r.frozen.mu.Lock()
	defer r.frozen.mu.Unlock()
	archives = map[digest.Digest]translate.Files{}
	for _, set := range j.files.steps {
		if set.digest == "" {
			continue
		}
		snapshot, err := r.frozen.sets.Freeze(ctx, set.files, r.Namespace.Name(set.selection))
		if err != nil {
			return nil, "", err
		}
		archives[set.digest] = translate.Files(snapshot.Files())
	}
	if history := j.files.history; history != nil {
		var files translate.Files
		files.Base, err = frozen.Archive(r.Blobs, history.Digest().String(), func(w io.Writer) error { return history.Pack(ctx, w) })
		archives[history.Digest()] = files
	}
	if len(j.Caches) > 0 && r.frozen.whole == "" && err == nil {
		r.frozen.whole, err = r.Source.Digest(ctx, r.Source.All())
	}
	return archives, r.frozen.whole, err
}
