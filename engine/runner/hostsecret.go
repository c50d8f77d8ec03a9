package runner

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

// secretFiles stands in for a container's mounts, which leave no trace.
type secretFiles struct {
	root *os.Root
	undo []func() error
}

// placeSecrets writes a step's secret files. Call remove whatever else it returns.
func (e *execution) placeSecrets(step *job.Step) (remove func() error, failure *job.Failure, err error) {
	files := &secretFiles{root: e.folder.root}
	for i, s := range step.Secrets {
		if s.File == "" {
			continue
		}
		name, inWorkspace := hostName(s.File)
		if !inWorkspace {
			return files.remove, &job.Failure{
				Message: fmt.Sprintf("step %q cannot have the secret %s at %s, as a host job writes only to its own folder", step.Name, s.Name, s.File),
				Fix: fmt.Sprintf("write `file: %s`, or pass it as a variable with `env`",
					path.Join(pipeline.Workspace, path.Base(s.File))),
			}, nil
		}
		if err := files.place(name, filepath.Join(hostStep, "hidden-"+strconv.Itoa(i)), e.Secrets[s.Name]); fault.IsDiskFull(err) {
			return files.remove, nil, err
		} else if err != nil {
			return files.remove, &job.Failure{
				Message: fmt.Sprintf("step %q cannot have the secret %s at %s: %v", step.Name, s.Name, s.File, err),
				Fix:     "name another `file` in /workspace",
			}, nil
		}
	}
	return files.remove, nil, nil
}

// place keeps a file that is already there at the name aside.
func (s *secretFiles) place(name, aside, value string) error {
	if err := s.makeFolders(filepath.Dir(name)); err != nil {
		return err
	}
	if info, err := s.root.Lstat(name); err == nil {
		if info.IsDir() {
			return errInTheWay
		} else if err := s.root.Rename(name, aside); err != nil {
			return err
		}
		// The step may have removed its folder, and so the file.
		s.tidy(func() error { return s.root.Rename(aside, name) })
	}
	// The handle still finds the file if the step moves its folder.
	folder, err := s.root.OpenRoot(filepath.Dir(name))
	if err != nil {
		return err
	}
	base := filepath.Base(name)
	s.undo = append(s.undo, func() error {
		defer folder.Close()
		err := folder.RemoveAll(base)
		if info, statErr := folder.Stat("."); errors.Is(err, fs.ErrPermission) && statErr == nil {
			err = errors.Join(folder.Chmod(".", 0o700), folder.RemoveAll(base), folder.Chmod(".", info.Mode()))
		}
		return err
	})
	return folder.WriteFile(base, []byte(value), 0o600)
}

// makeFolders is MkdirAll, but follows no link.
func (s *secretFiles) makeFolders(name string) error {
	var above string
	for part := range strings.SplitSeq(name, string(filepath.Separator)) {
		folder := filepath.Join(above, part)
		if info, err := s.root.Lstat(folder); err != nil {
			if err := s.root.Mkdir(folder, 0o755); err != nil {
				return err
			}
			// It stays if the step has put files of its own there.
			s.tidy(func() error { return s.root.Remove(folder) })
		} else if !info.IsDir() {
			return errInTheWay
		}
		above = folder
	}
	return nil
}

// tidy adds something to undo that may well fail.
func (s *secretFiles) tidy(undo func() error) {
	s.undo = append(s.undo, func() error {
		_ = undo()
		return nil
	})
}

func (s *secretFiles) remove() (err error) {
	for _, undo := range slices.Backward(s.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
