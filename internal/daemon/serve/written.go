package serve

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// This file finds what a step has written to a cache mount, by the files' ctime.
// Unlike the mtime, no program can set that, so it also finds what was unpacked or moved there.

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

func changedSince(info fs.FileInfo, since time.Time) bool { return !changeTime(info).Before(since) }

// walkCache visits all that is below a folder, each folder after its content and
// as it was before. Another step may be changing them, so it follows no link out
// of the folder, and passes over what has gone.
func walkCache(path string, visit func(folder *os.Root, info fs.FileInfo) error) error {
	root, err := os.OpenRoot(path)
	if err != nil {
		return unlessGone(err)
	}
	defer root.Close()
	return walkFolder(root, visit)
}

func walkFolder(folder *os.Root, visit func(folder *os.Root, info fs.FileInfo) error) error {
	entries, err := fs.ReadDir(folder.FS(), ".")
	if err != nil {
		return unlessGone(err)
	}
	for _, entry := range entries {
		info, err := folder.Lstat(entry.Name())
		if err == nil && info.IsDir() {
			err = walkSubfolder(folder, entry.Name(), visit)
		}
		if err == nil {
			err = visit(folder, info)
		}
		if err := unlessGone(err); err != nil {
			return err
		}
	}
	return nil
}

func walkSubfolder(parent *os.Root, name string, visit func(folder *os.Root, info fs.FileInfo) error) error {
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return walkFolder(folder, visit)
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// removeChanged removes each file that has changed since a time, and the folders
// that this leaves empty, as many tools take a folder for proof of its content.
func removeChanged(path string, since time.Time) error {
	return walkCache(path, func(folder *os.Root, info fs.FileInfo) error {
		if !changedSince(info, since) {
			return nil
		}
		// A folder whose own entries have not changed was moved here, and its files with it.
		if !info.IsDir() || info.ModTime().Before(since) {
			return folder.RemoveAll(info.Name())
		}
		if err := folder.Remove(info.Name()); !errors.Is(err, syscall.ENOTEMPTY) {
			return err
		}
		return nil
	})
}

// backdateChanged makes each file that has changed since a time older than any
// source file. A command that fails may leave half of its output, which make would take for finished.
func backdateChanged(path string, since time.Time) error {
	beforeSource := archive.Epoch.Add(-time.Hour)
	return walkCache(path, func(folder *os.Root, info fs.FileInfo) error {
		if !info.Mode().IsRegular() || !changedSince(info, since) {
			return nil
		}
		return folder.Chtimes(info.Name(), time.Time{}, beforeSource)
	})
}

var errFound = errors.New("found")

// changedHold reports whether what has changed since a time holds one of the patterns, in its content or its name.
func changedHold(path string, since time.Time, patterns *secret.Patterns) (bool, error) {
	err := walkCache(path, func(folder *os.Root, info fs.FileInfo) error {
		if !changedSince(info, since) {
			return nil
		}
		scanner := patterns.Writer(io.Discard)
		target, _ := folder.Readlink(info.Name())
		_, _ = fmt.Fprintf(scanner, "%s\x00%s\x00", info.Name(), target)
		if info.Mode().IsRegular() {
			// Another step may have put a pipe in its place, which must not hold this up.
			file, err := folder.OpenFile(info.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				return err
			}
			defer file.Close()
			if _, err := io.Copy(scanner, io.LimitReader(file, info.Size())); err != nil {
				return err
			}
		}
		_ = scanner.Close()
		if scanner.Found() {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
