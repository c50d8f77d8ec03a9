package solve

import (
	"context"
	"errors"
	"io/fs"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/tonistiigi/fsutil/types"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
)

// Filesystem reads a filesystem that Chain has solved, for as long as its session lasts.
func Filesystem(ref gateway.Reference) sandbox.Filesystem { return filesystem{ref} }

// filesystem implements sandbox.Filesystem.
type filesystem struct {
	// ref is nil for an empty filesystem.
	ref gateway.Reference
}

func (f filesystem) ReadDir(ctx context.Context, folder string) ([]sandbox.File, error) {
	if f.ref == nil {
		return nil, fs.ErrNotExist
	}
	children, err := f.ref.ReadDir(ctx, gateway.ReadDirRequest{Path: folder})
	if err != nil {
		return nil, markMissing(err)
	}
	files := make([]sandbox.File, len(children))
	for i, child := range children {
		files[i] = fileOf(child)
	}
	return files, nil
}

func (f filesystem) Stat(ctx context.Context, name string) (sandbox.File, error) {
	if f.ref == nil {
		return sandbox.File{}, fs.ErrNotExist
	}
	stat, err := f.ref.StatFile(ctx, gateway.StatRequest{Path: name})
	if err != nil {
		return sandbox.File{}, markMissing(err)
	}
	return fileOf(stat), nil
}

func (f filesystem) ReadAt(ctx context.Context, name string, offset, length int) ([]byte, error) {
	if f.ref == nil {
		return nil, fs.ErrNotExist
	}
	request := gateway.ReadRequest{Filename: name, Range: &gateway.FileRange{Offset: offset, Length: length}}
	data, err := f.ref.ReadFile(ctx, request)
	return data, markMissing(err)
}

func fileOf(stat *types.Stat) sandbox.File {
	return sandbox.File{Name: stat.Path, Mode: fs.FileMode(stat.Mode), Size: stat.Size, Link: stat.Linkname}
}

// markMissing makes BuildKit's error for a missing path match fs.ErrNotExist.
func markMissing(err error) error {
	if errors.Is(buildkiterr.Classify(err), buildkiterr.ErrNotFound) {
		return missingError{err}
	}
	return err
}

type missingError struct{ error }

func (e missingError) Unwrap() error { return e.error }

func (missingError) Is(target error) bool { return target == fs.ErrNotExist }
