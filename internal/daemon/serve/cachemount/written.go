package cachemount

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

// This file finds what a step has written to a cache mount by the files' ctime. No program can set a ctime, as it can
// an mtime, so this also finds the files that a step has unpacked or moved there.

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

func changedSince(info fs.FileInfo, since time.Time) bool {
	return !changeTime(info).Before(since)
}

// visitor is called for one entry of a folder.
type visitor func(folder *os.Root, info fs.FileInfo) error

// walkCache visits all entries below a path. It visits a folder after its content, but with the info from before.
// Another step may be changing the entries, so the walk follows no link out of the path, and skips what has gone.
func walkCache(path string, visit visitor) error {
	root, err := os.OpenRoot(path)
	if err != nil {
		return ignoreNotExist(err)
	}
	defer root.Close()
	return walkFolder(root, visit)
}

func walkFolder(folder *os.Root, visit visitor) error {
	entries, err := fs.ReadDir(folder.FS(), ".")
	if err != nil {
		return ignoreNotExist(err)
	}
	for _, entry := range entries {
		if err := ignoreNotExist(walkEntry(folder, entry.Name(), visit)); err != nil {
			return err
		}
	}
	return nil
}

func walkEntry(parent *os.Root, name string, visit visitor) error {
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		if err := walkSubfolder(parent, name, visit); err != nil {
			return err
		}
	}
	return visit(parent, info)
}

func walkSubfolder(parent *os.Root, name string, visit visitor) error {
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return walkFolder(folder, visit)
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// removeChanged removes each file that has changed since a time. It also removes the folders that this leaves empty, as
// many tools treat a folder as proof that its content is complete.
func removeChanged(path string, since time.Time) error {
	return walkCache(path, func(folder *os.Root, info fs.FileInfo) error {
		if !changedSince(info, since) {
			return nil
		}
		// A folder with a new ctime but an old mtime was moved here, and its files with it, whose ctimes are old.
		if !info.IsDir() || info.ModTime().Before(since) {
			return folder.RemoveAll(info.Name())
		}
		err := folder.Remove(info.Name())
		if errors.Is(err, syscall.ENOTEMPTY) {
			return nil
		}
		return err
	})
}

// backdateChanged makes each file that has changed since a time older than any source file. A command that fails may
// leave half of its output, which make would otherwise treat as finished.
func backdateChanged(path string, since time.Time) error {
	beforeSource := archive.Epoch.Add(-time.Hour)
	return walkCache(path, func(folder *os.Root, info fs.FileInfo) error {
		if !info.Mode().IsRegular() || !changedSince(info, since) {
			return nil
		}
		return folder.Chtimes(info.Name(), time.Time{}, beforeSource)
	})
}

// errFound ends the walk of changesContain at the first match.
var errFound = errors.New("found")

// changesContain reports whether any entry that has changed since a time contains one of the patterns.
func changesContain(path string, since time.Time, patterns *secret.Patterns) (bool, error) {
	err := walkCache(path, func(folder *os.Root, info fs.FileInfo) error {
		if !changedSince(info, since) {
			return nil
		}
		found, err := entryContains(folder, info, patterns)
		if found {
			return errFound
		}
		return err
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// entryContains looks for the patterns in an entry's name, and in its target or its content.
func entryContains(folder *os.Root, info fs.FileInfo, patterns *secret.Patterns) (bool, error) {
	scanner := patterns.Writer(io.Discard)
	target, _ := folder.Readlink(info.Name())
	_, _ = fmt.Fprintf(scanner, "%s\x00%s\x00", info.Name(), target)

	if info.Mode().IsRegular() {
		// Another step may have replaced the file with a named pipe, and opening that must not block.
		file, err := folder.OpenFile(info.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return false, err
		}
		defer file.Close()
		if _, err := io.Copy(scanner, io.LimitReader(file, info.Size())); err != nil {
			return false, err
		}
	}
	_ = scanner.Close()
	return scanner.Found(), nil
}
