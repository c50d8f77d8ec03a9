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

func TestRetentionAlsoTakesARunThatWasNeverSigned(t *testing.T) {
	v := Vault{Dir: t.TempDir()}
	horizon := time.Now().Add(-time.Hour)
	old := horizon.Add(-time.Hour)
	if err := errors.Join(
		WriteFile(v.path(runsDir, "ended", evidence.RunFile), nil), os.Chtimes(v.path(runsDir, "ended", evidence.RunFile), old, old),
		WriteFile(v.path(runsDir, "killed", evidence.JobFile("build")), nil), os.Chtimes(v.Bundle("killed"), old, old),
		WriteFile(v.path(runsDir, "recent", evidence.RunFile), nil),
		WriteFile(v.path(runsDir, "signing", evidence.JobFile("build")), nil),
	); err != nil {
		t.Fatal(err)
	}
	v.expire(horizon)
	if left, _ := filepath.Glob(v.Bundle("*")); !slices.Equal(left, []string{v.Bundle("recent"), v.Bundle("signing")}) {
		t.Errorf("what is left: %q", left)
	}
}

// The folder is often in a checkout, where a commit can put a link.
func TestExportStaysInItsFolder(t *testing.T) {
	dir := t.TempDir()
	elsewhere := filepath.Join(t.TempDir(), "file")
	if err := os.Symlink(elsewhere, filepath.Join(dir, evidence.RunFile)); err != nil {
		t.Fatal(err)
	}
	err := Export(evidence.Bundle{evidence.RunFile: []byte("{}")}, dir)
	if _, statErr := os.Stat(elsewhere); err == nil || statErr == nil {
		t.Errorf("it has followed the link: %v", err)
	}
}
