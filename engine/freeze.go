package engine

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source/frozen"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// frozenSource is the source as it was when the run began.
type frozenSource struct {
	// mu also guards the run's Source.
	mu   sync.Mutex
	sets *frozen.Store
	// whole identifies all files and parameters, once a job that may execute has caches.
	whole digest.Digest
}

// freeze makes sure that the store has a job's files, and returns their archives.
func (r *run) freeze(
	ctx context.Context,
	j *jobRun,
) (archives map[digest.Digest]archive.Files, whole digest.Digest, err error) {
	r.frozen.mu.Lock()
	defer r.frozen.mu.Unlock()
	archives = map[digest.Digest]archive.Files{}
	for _, set := range j.files.steps {
		if set.digest == "" {
			continue
		}
		snapshot, err := r.frozen.sets.Freeze(ctx, set.files, r.Namespace.Name(set.selection))
		if err != nil {
			return nil, "", err
		}
		archives[set.digest] = snapshot.Files()
	}
	if err := r.freezeExtras(ctx, &j.files, archives); err != nil {
		return nil, "", err
	}
	if len(j.Caches) > 0 && r.frozen.whole == "" {
		files, err := r.Source.Digest(ctx, r.Source.All())
		if err != nil {
			return nil, "", err
		}
		r.frozen.whole = digest.FromString(fmt.Sprintf("%s %q", files, r.Plan.Parameters()))
	}
	return archives, r.frozen.whole, nil
}

// freezeExtras adds the archives of what arrives beside a job's source files.
func (r *run) freezeExtras(ctx context.Context, files *jobFiles, archives map[digest.Digest]archive.Files) error {
	add := func(name digest.Digest, pack func(io.Writer) error) error {
		if name == "" {
			return nil
		}
		blob, err := frozen.Archive(r.Blobs, name.String(), pack)
		archives[name] = archive.Files{Base: blob}
		return err
	}
	err := add(files.folders.digest,
		func(w io.Writer) error { return r.Source.Pack(ctx, nil, w, files.folders.paths...) })
	if err != nil || files.history == nil {
		return err
	}
	if err := add(files.history.Digest(), func(w io.Writer) error { return files.history.Pack(ctx, w) }); err != nil {
		return err
	}
	for _, index := range files.indexes {
		err := add(index.digest, func(w io.Writer) error {
			history, err := r.Blobs.Reader(archives[files.history.Digest()].Base)
			if err != nil {
				return err
			}
			defer history.Close()
			return index.view.Pack(history, w)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
