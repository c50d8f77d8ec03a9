package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
)

// write makes a project of some files in a new folder.
func write(t *testing.T, files map[string]string) Project {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return Project{Root: dir, File: filepath.Join(dir, DefaultFiles[0])}
}

func TestFindInCommitTakesTheNamedFileOrADefault(t *testing.T) {
	dir := write(t, map[string]string{"ingot.yaml": "", "other.yml": ""}).Root
	for file, want := range map[string]string{"": "ingot.yaml", "other.yml": "other.yml"} {
		found, err := FindInCommit(dir, file, "abc")
		if err != nil || found.Name() != want {
			t.Errorf("%q gives %+v, %v", file, found, err)
		}
	}
	if _, err := FindInCommit(dir, "absent.yml", "abc"); !errors.Is(err, ErrNoPipeline) {
		t.Errorf("a file that the commit lacks gives %v", err)
	}
}

func TestFindInCommitRefusesTwoDefaultFiles(t *testing.T) {
	dir := write(t, map[string]string{"ingot.yml": "", "ingot.yaml": ""}).Root
	// ErrNoPipeline would make a server pass over the commit without a word.
	if _, err := FindInCommit(dir, "", "abc"); !fault.IsMistake(err) || errors.Is(err, ErrNoPipeline) {
		t.Errorf("got %v", err)
	}
	if _, err := FindInCommit(dir, "ingot.yaml", "abc"); err != nil {
		t.Errorf("naming one of the two gives %v", err)
	}
}

func TestFindInCommitRefusesALockThatLeadsOutside(t *testing.T) {
	outside := write(t, map[string]string{"ingot.yml": ""})
	commit := write(t, map[string]string{"ingot.yml": ""})
	if err := os.Symlink(outside.File, commit.LockFile()); err != nil {
		t.Skip("this system makes no links:", err)
	}
	if _, err := FindInCommit(commit.Root, "", "abc"); !fault.IsMistake(err) {
		t.Errorf("got %v", err)
	}
}

const including = `include:
  - {git: "https://example.com/lib.git", ref: main, path: a.yml}
  - {git: "https://example.com/lib.git", ref: main, path: b.yml}
`

func TestAnIncludeThatIsNamedTwiceIsReadAtOneCommit(t *testing.T) {
	library := fstest.MapFS{
		"a.yml": {Data: []byte("jobs: {a: {image: 'tools:1', run: 'true'}}")},
		"b.yml": {Data: []byte("jobs: {b: {image: 'tools:1', run: 'true'}}")},
	}
	for pinned, want := range map[string]string{"": "resolved-1", "locked": "locked"} {
		resolved := 0
		loaded, err := write(t, map[string]string{"ingot.yml": including}).LoadIncluding(nil, Includes{
			Pinned: func(images.Include) string { return pinned },
			Read: func(_ images.Include, commit string) (fs.FS, string, error) {
				if commit == "" {
					resolved++
					commit = fmt.Sprint("resolved-", resolved)
				}
				return library, commit, nil
			},
		})
		if err != nil || loaded.Problems.Errors() > 0 {
			t.Fatal(err, loaded.Problems)
		}
		if got := loaded.IncludeCommits()["https://example.com/lib.git#main"]; got != want {
			t.Errorf("with the pin %q, the commit is %q, want %q", pinned, got, want)
		}
	}
}

func TestOnlyARemoteThatIsDownIsAnError(t *testing.T) {
	down := errors.New("the remote is down")
	for failure, want := range map[error]error{down: down, fault.Mistake(errors.New("no such tag"), ""): nil} {
		loaded, err := write(t, map[string]string{"ingot.yml": including}).LoadIncluding(nil, Includes{
			Pinned: func(images.Include) string { return "" },
			Read:   func(images.Include, string) (fs.FS, string, error) { return nil, "", failure },
		})
		if !errors.Is(err, want) || loaded.Problems.Errors() == 0 {
			t.Errorf("%v gives %v and the problems %v", failure, err, loaded.Problems)
		}
	}
}
