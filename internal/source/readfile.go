package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	readLimit = 1 << 20
	linkLimit = 40
)

var errTooLarge = fault.Mistake(errors.New("the file is larger than 1 MiB"), "split it into smaller files")

// ReadFile returns a source file of at most 1 MiB. It follows links only through
// the source, so an ignored or omitted file is fs.ErrNotExist by any route. It
// fails with ErrChanged if the bytes are not those that Digest has hashed.
func (t *Tree) ReadFile(ctx context.Context, name string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	_, f, err := t.follow(name)
	if err == nil && f == nil {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	}
	var content smallBuffer
	if _, sum, err := t.read(f, &content, make([]byte, copyBuffer)); err != nil {
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	} else if f.hashed && sum != f.sum {
		f.vouched = false
		return nil, fmt.Errorf("%s %w", f.path, ErrChanged)
	}
	return content.data.Bytes(), nil
}

// Folder returns the path without links of a folder that holds source files, or fs.ErrNotExist.
func (t *Tree) Folder(name string) (string, error) {
	folder, _, err := t.follow(name)
	if err == nil && folder != "." && !t.HasFolder(t.All(), folder) {
		err = fs.ErrNotExist
	}
	return folder, err
}

// follow resolves a path against the list of files and not the disk. Where it
// ends at no file, that is nil.
func (t *Tree) follow(name string) (string, *file, error) {
	if path.IsAbs(name) {
		return "", nil, fs.ErrNotExist
	}
	at := "."
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if !filepath.IsLocal(next) {
			return "", nil, fs.ErrNotExist
		}
		i, found := t.find(next)
		if !found {
			at = next
			continue
		}
		f := &t.files[i]
		if f.mode.IsRegular() {
			if len(rest) > 0 {
				return "", nil, fs.ErrNotExist
			}
			return next, f, nil
		}
		links++
		if links > linkLimit {
			return "", nil, fault.Mistake(syscall.ELOOP, "make the link point at a file")
		}
		target := f.link
		if !f.hashed {
			var err error
			target, err = os.Readlink(filepath.Join(t.options.Root, f.path))
			if err != nil {
				return "", nil, readError(f, err)
			}
		}
		if path.IsAbs(target) {
			return "", nil, fs.ErrNotExist
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return at, nil, nil
}

type smallBuffer struct {
	data bytes.Buffer
}

func (b *smallBuffer) Write(p []byte) (int, error) {
	if b.data.Len()+len(p) > readLimit {
		return 0, errTooLarge
	}
	return b.data.Write(p)
}
