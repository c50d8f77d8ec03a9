package attest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence"
)

func TestRetentionAlsoRemovesARunThatWasNeverSigned(t *testing.T) {
	store := Store{Dir: t.TempDir()}
	cutoff := time.Now().Add(-time.Hour)
	old := cutoff.Add(-time.Hour)
	err := errors.Join(
		WriteFile(store.path(runsDir, "ended", evidence.RunFile), nil),
		os.Chtimes(store.path(runsDir, "ended", evidence.RunFile), old, old),
		WriteFile(store.path(runsDir, "killed", evidence.JobFile("build")), nil),
		os.Chtimes(store.Bundle("killed"), old, old),
		WriteFile(store.path(runsDir, "recent", evidence.RunFile), nil),
		WriteFile(store.path(runsDir, "signing", evidence.JobFile("build")), nil),
	)
	if err != nil {
		t.Fatal(err)
	}

	store.expire(cutoff)
	left, _ := filepath.Glob(store.Bundle("*"))
	if !slices.Equal(left, []string{store.Bundle("recent"), store.Bundle("signing")}) {
		t.Errorf("the bundles that are left: %q", left)
	}
}

// The folder is often in a checkout, where a commit can put a symbolic link.
func TestExportStaysInItsFolder(t *testing.T) {
	dir := t.TempDir()
	elsewhere := filepath.Join(t.TempDir(), "file")
	if err := os.Symlink(elsewhere, filepath.Join(dir, evidence.RunFile)); err != nil {
		t.Fatal(err)
	}
	err := Export(evidence.Bundle{evidence.RunFile: []byte("{}")}, dir)
	if _, statErr := os.Stat(elsewhere); err == nil || statErr == nil {
		t.Errorf("Export has followed the link: %v", err)
	}
}
