package host

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// addFiles puts a step's source and artifacts into the workspace, in the order of translate.Chain.AddFiles.
func (a *attempt) addFiles(ctx context.Context, spec *job.Step, archives map[digest.Digest]archive.Files) error {
	source := archives[spec.Source]
	if err := a.unpack(ctx, source.Base); err != nil {
		return err
	}
	// No removal follows a link, as the base has just made real folders of all that lies above the removed paths.
	for _, name := range source.Removed {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the source's path %q is out of place", name)
		}
		if err := a.folder.root.RemoveAll(path.Join(workspaceDir, name)); err != nil {
			return err
		}
	}

	blobs := []digest.Digest{source.Patch}
	for _, extra := range spec.Extras() {
		blobs = append(blobs, archives[extra].Base)
	}
	for _, handover := range spec.Artifacts {
		blobs = append(blobs, handover.Archive)
	}
	for _, blob := range blobs {
		if err := a.unpack(ctx, blob); err != nil {
			return err
		}
	}
	return nil
}

// unpack extracts an archive into the workspace. An empty digest stands for no archive.
func (a *attempt) unpack(ctx context.Context, blob digest.Digest) error {
	if blob == "" {
		return ctx.Err()
	}
	checked, err := a.job.Blobs.Reader(blob)
	if err != nil {
		return err
	}
	defer checked.Close()
	if err := archive.Extract(contextReader{ctx, checked}, a.folder.root, workspaceDir); err != nil {
		return err
	}
	return a.resetTimes(ctx, blob)
}

// resetTimes gives all files of an unpacked archive the same mtime. With the times at which they were written, some
// files would look out of date to make.
func (a *attempt) resetTimes(ctx context.Context, blob digest.Digest) error {
	stored, _, err := a.job.Blobs.File(blob)
	if err != nil {
		return err
	}
	defer stored.Close()
	return archive.Walk(contextReader{ctx, stored}, func(entry archive.Entry, _ io.Reader) error {
		if entry.Mode.Type() == fs.ModeSymlink {
			return nil
		}
		return a.folder.root.Chtimes(path.Join(workspaceDir, entry.Path), archive.Epoch, archive.Epoch)
	})
}

// contextReader stops reading once its context has ended.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
