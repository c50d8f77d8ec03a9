package archive

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// stagePrefix starts the name of a Stage's own folder.
const stagePrefix = ".ingot-partial-"

// Stage collects files beside those that they are to replace. Until Commit, the earlier files
// are untouched, so a full disk or a kill leaves neither half a file nor half of a set.
type Stage struct {
	// Folder is where to write the files. It is a path in the root.
	Folder string
	root   *os.Root
	target string
	// lock tells other processes that the stage is in use, and not abandoned.
	lock *flock.Flock
}

// NewStage prepares to replace files in the folder target of root. The caller closes the stage.
func NewStage(root *os.Root, target string) (*Stage, error) {
	if target != "." {
		if err := makeFolder(root, target); err != nil {
			return nil, err
		}
	}
	removeAbandonedStages(root, target)

	own := path.Join(target, stagePrefix+rand.Text())
	if err := root.Mkdir(own, 0o700); err != nil {
		return nil, err
	}
	s := &Stage{Folder: path.Join(own, "files"), root: root, target: target, lock: stageLock(root, own)}
	// Where the filesystem has no locks, no other process gets one either, and so none removes the stage.
	if taken, err := s.lock.TryLock(); err == nil && !taken {
		return nil, fmt.Errorf("another command is writing to %s", target)
	}
	if err := root.Mkdir(s.Folder, 0o700); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func stageLock(root *os.Root, own string) *flock.Flock {
	return flock.New(filepath.Join(root.Name(), filepath.FromSlash(own), "lock"))
}

// removeAbandonedStages removes the stages of commands that were killed.
func removeAbandonedStages(root *os.Root, target string) {
	entries, _ := fs.ReadDir(root.FS(), target)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), stagePrefix) {
			continue
		}
		own := path.Join(target, entry.Name())
		// The folder may come from a checkout. If its lock is a link, opening it would create a file elsewhere.
		if info, err := root.Lstat(path.Join(own, "lock")); err == nil && !info.Mode().IsRegular() {
			continue
		}
		abandoned := &Stage{Folder: path.Join(own, "files"), root: root, lock: stageLock(root, own)}
		if taken, _ := abandoned.lock.TryLock(); taken {
			abandoned.Close()
		}
	}
}

// Commit moves the files into place. A link that is in the way is replaced, and never followed. Other files in the
// target folder stay.
func (s *Stage) Commit() error {
	return s.merge(s.Folder, s.target)
}

// merge moves all that is in one folder into another.
func (s *Stage) merge(from, to string) error {
	folder, err := s.root.Open(from)
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	if err := errors.Join(err, folder.Close()); err != nil {
		return err
	}
	for _, name := range names {
		if err := s.move(path.Join(from, name), path.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

// move puts a staged file or folder in the place of whatever has its name. Two folders are merged.
func (s *Stage) move(from, to string) error {
	staged, err := s.root.Lstat(from)
	if err != nil {
		return err
	}
	earlier, err := s.root.Lstat(to)
	exists := err == nil
	// A rename can replace a file or a link, but not a file with a folder, or a folder with a file.
	if exists && earlier.IsDir() != staged.IsDir() {
		if err := removeTree(s.root, to); err != nil {
			return err
		}
		exists = false
	}
	if !staged.IsDir() {
		return s.root.Rename(from, to)
	}

	// A folder's own mode may forbid moving it, or anything in it.
	if err := s.root.Chmod(from, 0o700); err != nil {
		return err
	}
	if err := s.moveFolder(from, to, exists); err != nil {
		return err
	}
	return s.root.Chmod(to, staged.Mode()&(fs.ModePerm|fs.ModeSticky))
}

func (s *Stage) moveFolder(from, to string, exists bool) error {
	if !exists {
		return s.root.Rename(from, to)
	}
	if err := makeFolder(s.root, to); err != nil {
		return err
	}
	return s.merge(from, to)
}

// Close removes what has not been committed.
func (s *Stage) Close() {
	_ = removeTree(s.root, s.Folder)
	// Windows removes no file that is open.
	_ = s.lock.Close()
	_ = s.root.RemoveAll(path.Dir(s.Folder))
}

// removeTree is RemoveAll for a tree whose folders may be read-only.
func removeTree(root *os.Root, name string) error {
	if err := root.RemoveAll(name); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = fs.WalkDir(root.FS(), name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
	return root.RemoveAll(name)
}
