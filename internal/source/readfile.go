package source

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	maxReadSize = 1 << 20
	// maxLinks is how many links one path may lead through, as on Linux.
	maxLinks = 40
)

var errTooLarge = fault.Mistake(errors.New("the file is larger than 1 MiB"), "split it into smaller files")

// ReadFile returns a source file of at most 1 MiB. It follows only links that stay within the source, so a file that is
// ignored or omitted is fs.ErrNotExist by any route. It fails with ErrChanged if Digest has hashed other bytes.
func (t *Tree) ReadFile(ctx context.Context, name string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	_, entry, err := t.resolve(name)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	if entry == nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}

	var content limitedBuffer
	_, sum, err := t.copyAndHash(&content, entry, make([]byte, copyBufferSize))
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	if entry.hashed {
		if err := entry.checkSum(sum); err != nil {
			return nil, err
		}
	}
	return content.data.Bytes(), nil
}

// Folder resolves the links in the path of a folder. It fails with fs.ErrNotExist unless the folder is the root or
// holds source files.
func (t *Tree) Folder(name string) (string, error) {
	folder, _, err := t.resolve(name)
	if err != nil {
		return "", err
	}
	if folder != "." && !t.HasFolder(t.All(), folder) {
		return folder, fs.ErrNotExist
	}
	return folder, nil
}

// resolve follows the links in a path. It uses the list of files rather than the disk, and treats any name that is not
// a file as a folder. It also returns the regular file at the resolved path, or nil if there is none.
func (t *Tree) resolve(name string) (resolved string, entry *file, err error) {
	if path.IsAbs(name) {
		return "", nil, fs.ErrNotExist
	}

	folder := "."
	segments := strings.Split(name, "/")
	links := 0
	for len(segments) > 0 {
		next := path.Join(folder, segments[0])
		segments = segments[1:]
		if !filepath.IsLocal(next) {
			return "", nil, fs.ErrNotExist
		}
		index, isFile := t.find(next)
		if !isFile {
			folder = next
			continue
		}

		entry := &t.files[index]
		if entry.mode.IsRegular() && len(segments) > 0 {
			return "", nil, fs.ErrNotExist
		}
		if entry.mode.IsRegular() {
			return next, entry, nil
		}

		links++
		if links > maxLinks {
			return "", nil, fault.Mistake(syscall.ELOOP, "make the link point at a file")
		}
		target, err := t.linkTarget(entry)
		if err != nil {
			return "", nil, err
		}
		if path.IsAbs(target) {
			return "", nil, fs.ErrNotExist
		}
		segments = append(strings.Split(target, "/"), segments...)
	}
	return folder, nil, nil
}

// linkTarget returns the target that Digest has hashed, or else the link's present target.
func (t *Tree) linkTarget(link *file) (string, error) {
	if link.hashed {
		return link.linkTarget, nil
	}
	return t.readLink(link)
}

// limitedBuffer collects up to maxReadSize bytes, and fails beyond that.
type limitedBuffer struct {
	data bytes.Buffer
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > maxReadSize {
		return 0, errTooLarge
	}
	return b.data.Write(p)
}
