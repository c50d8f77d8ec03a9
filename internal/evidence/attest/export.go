package attest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// Export writes a bundle into a folder, and removes the statements of an earlier bundle there. Other files stay.
func Export(bundle evidence.Bundle, dir string) error {
	err := export(bundle, dir)
	if err == nil {
		return nil
	}
	if fault.IsOwnDiskFull(err) {
		err = errors.New("its disk is full")
	}
	err = fmt.Errorf("cannot write the evidence to %s: %w", dir, err)
	return fault.WithFix(err, "make room there, or give --evidence another folder")
}

func export(bundle evidence.Bundle, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// The folder is often in a checkout, whose symbolic links must not lead a write elsewhere.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	stage, err := archive.NewStage(root, ".")
	if err != nil {
		return err
	}
	defer stage.Close()
	for name, envelope := range bundle {
		if err := stageFile(root, stage.Folder, name, envelope); err != nil {
			return err
		}
	}
	if err := stage.Commit(); err != nil {
		return err
	}

	// Only statements of executions are removed. The attestations of other tools stay, and so do reproductions,
	// which only a reproducer could sign again.
	for _, name := range evidence.Files(dir) {
		if bundle[name] != nil || !holdsExecution(filepath.Join(dir, name)) {
			continue
		}
		if err := root.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

// stageFile writes an envelope into the staging folder. It refuses a name that leads out of the root, by itself or
// through a symbolic link.
func stageFile(root *os.Root, stagingFolder, name string, envelope []byte) error {
	if _, err := root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !filepath.IsLocal(name) {
		return fmt.Errorf("the statement %q is out of place", name)
	}
	staged := path.Join(stagingFolder, name)
	if err := root.MkdirAll(path.Dir(staged), 0o777); err != nil {
		return err
	}
	return root.WriteFile(staged, envelope, 0o666)
}

// holdsExecution reports whether a file is the envelope of an execution's statement.
func holdsExecution(path string) bool {
	_, err := readUnverified(path, evidence.ParseExecution)
	return err == nil
}
