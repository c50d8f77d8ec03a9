package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

var errInTheWay = errors.New("a file or link is where a folder should be, or a folder where the file should be")

// secretFiles puts the secret files of one process into the workspace, and takes them away again. Like a container's
// mounts, they hide what was at their paths and leave no trace.
type secretFiles struct {
	root *os.Root
	// undo holds what remove has to do, in reverse order.
	undo []func() error
}

// placeAll writes the files of a step's secrets, whose values are given by name. Call remove afterwards, even if
// placeAll fails.
func (s *secretFiles) placeAll(step *job.Step, values map[string]string) (*job.Failure, error) {
	for i, secret := range step.Secrets {
		if secret.File == "" {
			continue
		}
		refusal := fmt.Sprintf("step %q cannot have the secret %s at %s", step.Name, secret.Name, secret.File)
		name, inWorkspace := localName(secret.File)
		if !inWorkspace {
			suggestion := path.Join(pipeline.Workspace, path.Base(secret.File))
			return &job.Failure{
				Message: refusal + ", as a host job writes only to its own folder",
				Fix:     fmt.Sprintf("write `file: %s`, or pass it as a variable with `env`", suggestion),
			}, nil
		}

		aside := filepath.Join(stepDir, "hidden-"+strconv.Itoa(i))
		err := s.place(name, aside, values[secret.Name])
		if fault.IsDiskFull(err) {
			return nil, err
		}
		if err != nil {
			return &job.Failure{
				Message: fmt.Sprintf("%s: %v", refusal, err),
				Fix:     "name another `file` in /workspace",
			}, nil
		}
	}
	return nil, nil
}

// place writes one file. A file that already has the name is moved to aside until the secret's file is removed.
func (s *secretFiles) place(name, aside, value string) error {
	if err := s.makeFolders(filepath.Dir(name)); err != nil {
		return err
	}
	if info, err := s.root.Lstat(name); err == nil {
		if info.IsDir() {
			return errInTheWay
		}
		if err := s.root.Rename(name, aside); err != nil {
			return err
		}
		// The file does not come back if the step removes its folder.
		s.undoIfPossible(func() error { return s.root.Rename(aside, name) })
	}

	// The handle still finds the secret's file if the step moves its folder.
	folder, err := s.root.OpenRoot(filepath.Dir(name))
	if err != nil {
		return err
	}
	base := filepath.Base(name)
	s.undo = append(s.undo, func() error {
		defer folder.Close()
		return forceRemove(folder, base)
	})
	return folder.WriteFile(base, []byte(value), 0o600)
}

// forceRemove removes an entry of a folder, even if a step has made the folder read-only.
func forceRemove(folder *os.Root, name string) error {
	err := folder.RemoveAll(name)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	info, statErr := folder.Stat(".")
	if statErr != nil {
		return err
	}

	unlockErr := folder.Chmod(".", 0o700)
	removeErr := folder.RemoveAll(name)
	restoreErr := folder.Chmod(".", info.Mode())
	return errors.Join(unlockErr, removeErr, restoreErr)
}

// makeFolders is like MkdirAll, but follows no link.
func (s *secretFiles) makeFolders(name string) error {
	var above string
	for part := range strings.SplitSeq(name, string(filepath.Separator)) {
		folder := filepath.Join(above, part)
		above = folder
		if info, err := s.root.Lstat(folder); err == nil {
			if !info.IsDir() {
				return errInTheWay
			}
			continue
		}
		if err := s.root.Mkdir(folder, 0o755); err != nil {
			return err
		}
		// The folder stays if the step puts files of its own there.
		s.undoIfPossible(func() error { return s.root.Remove(folder) })
	}
	return nil
}

// undoIfPossible adds an action to undo, and ignores that action's failure.
func (s *secretFiles) undoIfPossible(undo func() error) {
	s.undo = append(s.undo, func() error {
		_ = undo()
		return nil
	})
}

// remove takes the files away, and puts back what they have hidden.
func (s *secretFiles) remove() error {
	var errs []error
	for _, undo := range slices.Backward(s.undo) {
		errs = append(errs, undo())
	}
	return errors.Join(errs...)
}
