package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"path"
)

// Filesystem reads the files of an attempt. Paths are absolute and have slashes, and the workspace is at
// pipeline.Workspace. The error for a missing path matches fs.ErrNotExist. It is safe for concurrent use.
type Filesystem interface {
	// ReadDir lists a folder in the order of names, and follows none of the links in it.
	ReadDir(ctx context.Context, folder string) ([]File, error)
	// Stat describes one file.
	Stat(ctx context.Context, name string) (File, error)
	// ReadAt reads length bytes of a file from an offset.
	ReadAt(ctx context.Context, name string, offset, length int) ([]byte, error)
}

// File describes a file of any type.
type File struct {
	// Name is the last element of the file's path.
	Name string
	Mode fs.FileMode
	Size int64
	// Link is the target of a symbolic link. In a listing, a regular file with a Link is a further hard link to an
	// earlier file, and only Stat gives its Size.
	Link string
}

// HoldsAny reports whether any of the paths exists below a root. It is true in case of doubt.
func HoldsAny(ctx context.Context, files Filesystem, root string, paths []string) bool {
	listed := map[string]bool{}
	present := map[string]bool{}
	for _, name := range paths {
		folder := path.Dir(name)
		if !listed[folder] {
			listed[folder] = true
			// Stat would follow a link, and so miss one that leads nowhere.
			children, err := files.ReadDir(ctx, path.Join(root, folder))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return true
			}
			for _, child := range children {
				present[path.Join(folder, child.Name)] = true
			}
		}
		if present[name] {
			return true
		}
	}
	return false
}
