package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/ingot-ci/ingot/engine/sandbox"
)

// unreadableError is about a file that a step has made unreadable for its own user. In a container, root would read it.
type unreadableError struct{ path string }

func (e *unreadableError) Error() string { return "cannot read " + e.path + ": permission denied" }

// missingError is about a path that does not exist. Its text is the same on every system.
type missingError struct{ path string }

func (e *missingError) Error() string { return e.path + ": no such file or directory" }

func (e *missingError) Unwrap() error { return fs.ErrNotExist }

// inWorkspace calls use with the folder's name for a path below /workspace. Its errors give the path, not the name.
func (f *jobFolder) inWorkspace(ctx context.Context, path string, use func(name string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A step may have removed the workspace, or put a link in its place.
	if info, err := f.root.Lstat(workspaceDir); err != nil || !info.IsDir() {
		return &missingError{path}
	}

	// localName would refuse a name that is not UTF-8.
	err := use(filepath.FromSlash(strings.TrimPrefix(path, "/")))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &missingError{path}
	case errors.Is(err, fs.ErrPermission):
		return &unreadableError{path}
	}
	return err
}

// ReadDir implements sandbox.Filesystem.
func (f *jobFolder) ReadDir(ctx context.Context, path string) ([]sandbox.File, error) {
	var children []sandbox.File
	err := f.inWorkspace(ctx, path, func(name string) error {
		// The final dot makes this fail for a named pipe, whose opening would wait for ever.
		folder, err := f.root.OpenRoot(name + string(filepath.Separator) + ".")
		if err != nil {
			return err
		}
		defer folder.Close()

		entries, err := fs.ReadDir(folder.FS(), ".")
		if err != nil {
			return err
		}
		for _, entry := range entries {
			child, err := describe(folder, entry.Name())
			if err != nil {
				return err
			}
			children = append(children, child)
		}
		return nil
	})
	return children, err
}

// Stat implements sandbox.Filesystem.
func (f *jobFolder) Stat(ctx context.Context, path string) (sandbox.File, error) {
	var file sandbox.File
	err := f.inWorkspace(ctx, path, func(name string) (err error) {
		file, err = describe(f.root, name)
		return err
	})
	return file, err
}

// ReadAt implements sandbox.Filesystem.
func (f *jobFolder) ReadAt(ctx context.Context, path string, offset, length int) ([]byte, error) {
	var data []byte
	err := f.inWorkspace(ctx, path, func(name string) error {
		file, err := f.root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()

		data = make([]byte, length)
		_, err = file.ReadAt(data, int64(offset))
		return err
	})
	return data, err
}

func describe(root *os.Root, name string) (sandbox.File, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return sandbox.File{}, err
	}
	file := sandbox.File{Name: info.Name(), Mode: info.Mode(), Size: info.Size()}
	// Windows has no modes, and Go says there that anyone may write.
	if runtime.GOOS == "windows" {
		file.Mode &^= 0o022
	}
	if file.Mode.Type() != fs.ModeSymlink {
		return file, nil
	}

	target, err := root.Readlink(name)
	file.Link = filepath.ToSlash(target)
	return file, err
}
