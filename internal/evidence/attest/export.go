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

// Export writes a bundle into a folder, in the place of an earlier one. Other files stay.
func Export(b evidence.Bundle, dir string) error {
	if err := export(b, dir); err != nil {
		if fault.IsOwnDiskFull(err) {
			err = errors.New("its disk is full")
		}
		return fault.WithFix(fmt.Errorf("cannot write the evidence to %s: %w", dir, err),
			"make room there, or give --evidence another folder")
	}
	return nil
}

func export(b evidence.Bundle, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// The folder is often in a checkout, whose links must not lead a write elsewhere.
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
	for name, envelope := range b {
		// A name or a link that leads out of the folder is refused.
		if _, err := root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the statement %q is out of place", name)
		}
		staged := path.Join(stage.Folder, name)
		if err := root.MkdirAll(path.Dir(staged), 0o777); err != nil {
			return err
		}
		if err := root.WriteFile(staged, envelope, 0o666); err != nil {
			return err
		}
	}
	if err := stage.Commit(); err != nil {
		return err
	}
	for _, name := range evidence.Files(dir) {
		if b[name] == nil && isOurs(filepath.Join(dir, name)) {
			if err := root.Remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// isOurs spares what other tools have attested, and what only a reproducer could sign again.
func isOurs(path string) bool {
	_, err := peek(path, evidence.ParseExecution)
	return err == nil
}
