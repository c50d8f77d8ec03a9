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

// This file copies the JUnit reports of jobs into the workspace of an outer system, which collects them from there.

const (
	// JUnitFolder holds the reports. It is inside the workspace, as GitLab and Jenkins read nothing outside it.
	JUnitFolder = "ingot-junit"
	// markerFile keeps the folder out of the source, and marks it as Ingot's.
	markerFile = JUnitFolder + "/.gitignore"
	// markerPrefix is the content of markerFile up to the ID of the build that made the folder.
	markerPrefix = "*\n# Ingot's reports of the build "
)

// folderOwner returns the ID of the build that made the JUnit folder. If there is no folder of Ingot's, found is false.
func folderOwner(workspace *os.Root) (buildID string, found bool) {
	marker, _ := workspace.ReadFile(markerFile)
	return strings.CutPrefix(string(marker), markerPrefix)
}

// ClearJUnit removes the reports that an earlier build has left in the workspace.
func (o Outer) ClearJUnit() error {
	workspace, err := os.OpenRoot(o.Workspace)
	if err != nil {
		return err
	}
	defer workspace.Close()

	owner, found := folderOwner(workspace)
	if !found || owner == o.ID {
		return nil
	}
	return workspace.RemoveAll(JUnitFolder)
}

// openJUnitFolder opens the folder for the reports, and makes it if there is none. It refuses a link, and a folder
// that Ingot has not made.
func (o Outer) openJUnitFolder() (*os.Root, error) {
	workspace, err := os.OpenRoot(o.Workspace)
	if err != nil {
		return nil, err
	}
	defer workspace.Close()

	err = o.makeJUnitFolder(workspace)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}

	_, isOwn := folderOwner(workspace)
	info, err := workspace.Lstat(JUnitFolder)
	if err != nil || !info.IsDir() || !isOwn {
		return nil, fmt.Errorf("%s is not Ingot's; rename it", JUnitFolder)
	}
	return workspace.OpenRoot(JUnitFolder)
}

func (o Outer) makeJUnitFolder(workspace *os.Root) error {
	if err := workspace.Mkdir(JUnitFolder, 0o777); err != nil {
		return err
	}
	return workspace.WriteFile(markerFile, []byte(markerPrefix+o.ID), 0o666)
}

// LeaveJUnit replaces a job's JUnit reports in the workspace. It calls fetch to bring the job's reports into the store
// before it reads them.
func (o Outer) LeaveJUnit(blobs *cas.Store, outcome job.Outcome, fetch func(*job.Bundle) error) error {
	reports := outcome.Result.Reports
	if reports == nil {
		return nil
	}
	if err := fetch(reports); err != nil {
		return err
	}
	isJUnit, err := junitPaths(blobs, reports)
	if len(isJUnit) == 0 {
		return err
	}

	root, err := o.openJUnitFolder()
	if err != nil {
		return err
	}
	defer root.Close()
	stage, err := archive.NewStage(root, ".")
	if err != nil {
		return err
	}
	defer stage.Close()

	// The job's folder includes the project's path, as projects of one checkout may have jobs of the same name.
	qualifiedName := strings.TrimLeft(path.Clean("/"+o.Path)+"/"+outcome.Name, "/")
	jobFolder := bundle.Folder(qualifiedName)
	err = bundle.Walk(blobs, reports, func(entry archive.Entry, content io.Reader) error {
		if !isJUnit[entry.Path] {
			return nil
		}
		xmlName := strings.TrimSuffix(entry.Path, ".xml") + ".xml"
		return writeReport(root, path.Join(stage.Folder, jobFolder, xmlName), content)
	})
	if err != nil {
		return fault.Writing(root.Name(), err)
	}

	if err := root.RemoveAll(jobFolder); err != nil {
		return err
	}
	return stage.Commit()
}

// writeReport writes a file below root, and makes the folders that lead to it.
func writeReport(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	return archive.Place(root, path.Dir(name), path.Base(name), func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}
