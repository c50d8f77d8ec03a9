package report

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

const (
	// JUnitFolder is in the workspace, as GitLab and Jenkins read nothing outside it.
	JUnitFolder = "ingot-junit"
	// ownMark starts the folder's .gitignore, which keeps it out of the source. The build's id follows.
	ownMark = "*\n# Ingot's reports of the build "
)

// ClearJUnit removes the reports that an earlier build has left in the workspace.
func (o Outer) ClearJUnit() error {
	workspace, err := os.OpenRoot(o.Workspace)
	if err != nil {
		return err
	}
	defer workspace.Close()
	if mark, _ := workspace.ReadFile(JUnitFolder + "/.gitignore"); strings.HasPrefix(string(mark), ownMark) &&
		string(mark) != ownMark+o.ID {
		return workspace.RemoveAll(JUnitFolder)
	}
	return nil
}

// openJUnit refuses a folder that Ingot has not made, and a link.
func (o Outer) openJUnit() (*os.Root, error) {
	workspace, err := os.OpenRoot(o.Workspace)
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	err = workspace.Mkdir(JUnitFolder, 0o777)
	if err == nil {
		err = workspace.WriteFile(JUnitFolder+"/.gitignore", []byte(ownMark+o.ID), 0o666)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	mark, _ := workspace.ReadFile(JUnitFolder + "/.gitignore")
	if info, err := workspace.Lstat(JUnitFolder); err != nil ||
		!info.IsDir() || !strings.HasPrefix(string(mark), ownMark) {
		return nil, fmt.Errorf("%s is not Ingot's; rename it", JUnitFolder)
	}
	return workspace.OpenRoot(JUnitFolder)
}

// LeaveJUnit replaces a job's JUnit reports in the workspace. It calls fetch before it reads a blob.
func (o Outer) LeaveJUnit(blobs *cas.Store, outcome job.Outcome, fetch func(*job.Bundle) error) error {
	reports := outcome.Result.Reports
	if reports == nil {
		return nil
	} else if err := fetch(reports); err != nil {
		return err
	}
	isJUnit, err := junitFiles(blobs, reports)
	if len(isJUnit) == 0 {
		return err
	}
	dir, err := o.openJUnit()
	if err != nil {
		return err
	}
	defer dir.Close()
	// Projects of one checkout may have jobs of the same name.
	folder := bundle.Folder(strings.TrimLeft(path.Clean("/"+o.Path)+"/"+outcome.Name, "/"))
	stage, err := archive.NewStage(dir, ".")
	if err != nil {
		return err
	}
	defer stage.Close()
	err = bundle.Walk(blobs, reports, func(entry archive.Entry, content io.Reader) error {
		if !isJUnit[entry.Path] {
			return nil
		}
		name := path.Join(stage.Folder, folder, strings.TrimSuffix(entry.Path, ".xml")+".xml")
		if err := dir.MkdirAll(path.Dir(name), 0o777); err != nil {
			return err
		}
		return archive.Place(dir, path.Dir(name), path.Base(name), func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
	})
	if err != nil {
		return fault.Writing(dir.Name(), err)
	}
	if err := dir.RemoveAll(folder); err != nil {
		return err
	}
	return stage.Commit()
}
