package inputs

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/frozen"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Archives maps each digest of files in a job's steps to the blobs that hold those files.
type Archives map[digest.Digest]archive.Files

// Freezer copies the files of a run's jobs into the store, where no later edit can reach them.
// It is safe for concurrent use.
type Freezer struct {
	blobs      *cas.Store
	namespace  cache.Namespace
	parameters map[string]string

	// mu guards the fields below, as neither a Tree nor a frozen.Store is safe for concurrent use.
	mu   sync.Mutex
	tree *source.Tree
	sets *frozen.Store
	// wholeSource identifies all source files and the run's parameters. It is empty until a job with caches is frozen.
	wholeSource digest.Digest
}

// NewFreezer returns a Freezer for the Files that were selected from a tree, in a run with the given parameters.
func NewFreezer(blobs *cas.Store, tree *source.Tree, namespace cache.Namespace, parameters map[string]string) *Freezer {
	return &Freezer{
		blobs:      blobs,
		namespace:  namespace,
		parameters: parameters,
		tree:       tree,
		sets:       frozen.New(blobs, tree),
	}
}

// Freeze makes sure that the store has a job's files, and returns their archives. It fails with source.ErrChanged if
// a file differs from what Select has hashed.
//
// The digest identifies the whole source and the run's parameters. Only cache mounts need it, and hashing all files
// is slow, so it is empty until Freeze has been called with hasCaches.
func (f *Freezer) Freeze(ctx context.Context, files *Files, hasCaches bool) (Archives, digest.Digest, error) {
	f.mu.Lock()
	defer f.mu.Unlock()

	archives := Archives{}
	for _, step := range files.steps {
		if step.digest == "" {
			continue
		}
		snapshot, err := f.sets.Freeze(ctx, step.set, f.namespace.Name(step.selection))
		if err != nil {
			return nil, "", err
		}
		archives[step.digest] = snapshot.Files()
	}

	packFolders := func(w io.Writer) error { return f.tree.Pack(ctx, nil, w, files.folders.paths...) }
	if err := f.addArchive(archives, files.folders.digest, packFolders); err != nil {
		return nil, "", err
	}
	if err := f.addHistory(ctx, archives, files); err != nil {
		return nil, "", err
	}

	if hasCaches && f.wholeSource == "" {
		allFiles, err := f.tree.Digest(ctx, f.tree.All())
		if err != nil {
			return nil, "", err
		}
		f.wholeSource = digest.FromString(fmt.Sprintf("%s %q", allFiles, f.parameters))
	}
	return archives, f.wholeSource, nil
}

// addHistory adds the archives of the .git folder and of the steps' indexes, if the job has `git: true`.
func (f *Freezer) addHistory(ctx context.Context, archives Archives, files *Files) error {
	if files.history == nil {
		return nil
	}
	name := files.history.Digest()
	packHistory := func(w io.Writer) error { return files.history.Pack(ctx, w) }
	if err := f.addArchive(archives, name, packHistory); err != nil {
		return err
	}

	for _, index := range files.indexes {
		packIndex := func(w io.Writer) error {
			history, err := f.blobs.Reader(archives[name].Base)
			if err != nil {
				return err
			}
			defer history.Close()
			return index.view.Pack(history, w)
		}
		if err := f.addArchive(archives, index.digest, packIndex); err != nil {
			return err
		}
	}
	return nil
}

// addArchive adds the archive with a name, and calls pack unless the store has that archive. An empty name means that
// there are no files.
func (f *Freezer) addArchive(archives Archives, name digest.Digest, pack func(io.Writer) error) error {
	if name == "" {
		return nil
	}
	blob, err := frozen.Archive(f.blobs, name.String(), pack)
	if err != nil {
		return err
	}
	archives[name] = archive.Files{Base: blob}
	return nil
}

// Diff compares an earlier set of source files with the files that a step adds. The step -1 stands for no files.
// known is false if the store has lost the listing of the earlier set.
func (f *Freezer) Diff(
	ctx context.Context,
	earlier digest.Digest,
	files *Files,
	step int,
) (changes []source.Change, known bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if step < 0 {
		return f.sets.Diff(ctx, earlier, nil)
	}
	return f.sets.Diff(ctx, earlier, files.steps[step].set)
}

// KeepListings marks the stored listings of a job's files as used, so that a later Diff finds them.
func (f *Freezer) KeepListings(files *Files) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, step := range files.steps {
		if step.digest != "" {
			f.sets.Keep(step.digest)
		}
	}
}
