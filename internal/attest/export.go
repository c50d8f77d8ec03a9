package attest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
)

// Export writes a bundle into a folder, in the place of an earlier one. Other files stay.
func Export(b evidence.Bundle, dir string) error {
	if err := export(b, dir); err != nil {
		return fault.WithFix(fmt.Errorf("cannot write the evidence to %s: %w", dir, err), "make room there, or give --evidence another folder")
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
	for _, name := range evidence.Files(dir) {
		if b[name] != nil || isOurs(filepath.Join(dir, name)) {
			err = cmp.Or(err, root.Remove(name))
		}
	}
	for name, envelope := range b {
		err = cmp.Or(err, root.MkdirAll(filepath.Dir(name), 0o777), root.WriteFile(name, envelope, 0o666))
	}
	return err
}

// isOurs spares what other tools have attested, and what only a reproducer could sign again.
func isOurs(path string) bool {
	_, err := peek(path, evidence.ParseExecution)
	return err == nil
}
