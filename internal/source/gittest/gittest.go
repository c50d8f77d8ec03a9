// Package gittest makes repositories with the real git, for the tests of the packages that read them.
package gittest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

const globalConfig = `[user]
name = Test
email = test@example.com
[protocol "file"]
allow = always
[gc]
auto = 0
[maintenance]
auto = false
`

// Folder is a temporary folder in which a test runs git.
type Folder struct {
	T   *testing.T
	Dir string
}

// NewFolder makes an empty folder whose path has no links in it.
func NewFolder(t *testing.T) Folder {
	t.Helper()
	return Folder{T: t, Dir: Must(filepath.EvalSymlinks(t.TempDir()))}
}

// NewRepo runs `git init` with the options in a new folder. For the rest of the test, git has a home of its own.
func NewRepo(t *testing.T, options ...string) Folder {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal("git is not installed")
		}
		t.Skip("git is not installed")
	}

	home := NewFolder(t)
	home.Write(".gitconfig", globalConfig)
	t.Setenv("HOME", home.Dir)
	t.Setenv("XDG_CONFIG_HOME", home.Dir)
	t.Setenv("GIT_CONFIG_GLOBAL", home.Path(".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")

	repo := NewFolder(t)
	repo.Git(append([]string{"init", "--initial-branch=main"}, options...)...)
	return repo
}

// Path returns the absolute path of a file in the folder.
func (f Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

// In returns a subfolder.
func (f Folder) In(name string) Folder { return Folder{T: f.T, Dir: f.Path(name)} }

// Git runs a command that must pass, and returns its output without the final newline.
func (f Folder) Git(args ...string) string {
	f.T.Helper()
	out, err := gitcmd.Git{Dir: f.Dir}.Line(f.T.Context(), args...)
	if err != nil {
		f.T.Fatal(err)
	}
	return out
}

// Write writes files, which are given as pairs of a name and its content.
func (f Folder) Write(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		path := f.Path(pair[0])
		Check(os.MkdirAll(filepath.Dir(path), 0o755))
		Check(os.WriteFile(path, []byte(pair[1]), 0o644))
	}
}

// Commit writes files as Write does, commits all changes, and returns the commit's id.
func (f Folder) Commit(pairs ...string) string {
	f.T.Helper()
	f.Write(pairs...)
	f.Git("add", "--all")
	f.Git("commit", "--allow-empty", "--message=change")
	return f.Git("rev-parse", "HEAD")
}

// CommitSubmodule commits a submodule without cloning it, and returns the id of the new commit.
func (f Folder) CommitSubmodule(name, url, commit string) string {
	f.T.Helper()
	f.Git("config", "--file=.gitmodules", "submodule."+name+".path", name)
	f.Git("config", "--file=.gitmodules", "submodule."+name+".url", url)
	Check(os.MkdirAll(f.Path(name), 0o755))
	f.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+name)
	return f.Commit()
}

// Clone runs `git clone` with the options, into a new folder.
func (f Folder) Clone(options ...string) Folder {
	f.T.Helper()
	clone := NewFolder(f.T)
	clone.Git(append([]string{"clone", "file://" + f.Dir, "."}, options...)...)
	return clone
}

// Object stores an object without checking it, and returns its id.
func (f Folder) Object(kind, content string) string {
	git := gitcmd.Git{Dir: f.Dir, Stdin: content}
	return Must(git.Line(f.T.Context(), "hash-object", "-w", "--literally", "-t", kind, "--stdin"))
}

// Tree stores a tree that git might never make itself, from triples of a mode, a name and an id.
func (f Folder) Tree(triples ...string) string {
	var raw strings.Builder
	for entry := range slices.Chunk(triples, 3) {
		var id []byte
		Must(fmt.Sscanf(entry[2], "%x", &id))
		fmt.Fprintf(&raw, "%s %s\x00%s", entry[0], entry[1], id)
	}
	return f.Object("tree", raw.String())
}

// Snapshot describes the mode, mtime and content of all that is in the folder. The mtime of a subfolder shows even a
// lock file that came and went.
func (f Folder) Snapshot() map[string]string {
	files := os.DirFS(f.Dir)
	contents := Contents(files)
	snapshot := map[string]string{}
	Check(fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		Check(err)
		info := Must(entry.Info())
		snapshot[name] = fmt.Sprint(info.Mode(), info.ModTime(), digest.SHA256.FromString(contents[name]))
		return nil
	}))
	return snapshot
}

// Contents maps each file to its content, and each link to "-> target".
func Contents(files fs.FS) map[string]string {
	contents := map[string]string{}
	Check(fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		Check(err)
		if entry.Type() == fs.ModeSymlink {
			contents[name] = "-> " + Must(fs.ReadLink(files, name))
		} else if !entry.IsDir() {
			contents[name] = string(Must(fs.ReadFile(files, name)))
		}
		return nil
	}))
	return contents
}

// Check panics on an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns a value, or panics on an error.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Equal fails the test if two values differ.
func Equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

// WantMistake fails the test unless err is a user's mistake whose fix contains the given text.
func WantMistake(t *testing.T, err error, fix string) {
	t.Helper()
	if !fault.IsMistake(err) || !strings.Contains(fault.Fix(err), fix) {
		t.Errorf("got %v with the fix %q, want a mistake with %q", err, fault.Fix(err), fix)
	}
}
