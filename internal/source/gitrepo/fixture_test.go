package gitrepo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
)

// folder is a temporary folder in which a test runs the real git.
type folder struct {
	t   *testing.T
	dir string
}

func newFolder(t *testing.T) folder {
	t.Helper()
	return folder{t, must(filepath.EvalSymlinks(t.TempDir()))}
}

func newRepo(t *testing.T, options ...string) folder {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "true" {
		t.Fatal("git is not installed")
	} else if err != nil {
		t.Skip("git is not installed")
	}
	home := newFolder(t)
	home.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[protocol \"file\"]\nallow = always\n[gc]\nauto = 0\n[maintenance]\nauto = false\n")
	t.Setenv("HOME", home.dir)
	t.Setenv("XDG_CONFIG_HOME", home.dir)
	t.Setenv("GIT_CONFIG_GLOBAL", home.path(".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	f := newFolder(t)
	f.git(append([]string{"init", "--initial-branch=main"}, options...)...)
	return f
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func wantMistake(t *testing.T, err error, fix string) {
	t.Helper()
	if !fault.IsMistake(err) || !strings.Contains(fault.Fix(err), fix) {
		t.Errorf("got %v with the fix %q, want a mistake with %q", err, fault.Fix(err), fix)
	}
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) in(name string) folder { return folder{f.t, f.path(name)} }

func (f folder) open() *Repo { return Open(f.t.Context(), f.dir) }

func (f folder) git(args ...string) string {
	f.t.Helper()
	out, err := git{dir: f.dir}.line(f.t.Context(), args...)
	if err != nil {
		f.t.Fatal(err)
	}
	return out
}

// write takes pairs of a name and its content.
func (f folder) write(pairs ...string) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		name := f.path(pairs[0])
		check(errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(pairs[1]), 0o644)))
	}
}

func (f folder) commit(pairs ...string) string {
	f.t.Helper()
	f.write(pairs...)
	f.git("add", "--all")
	f.git("commit", "--allow-empty", "--message=change")
	return f.git("rev-parse", "HEAD")
}

func (f folder) clone(options ...string) folder {
	f.t.Helper()
	clone := newFolder(f.t)
	clone.git(append([]string{"clone", "file://" + f.dir, "."}, options...)...)
	return clone
}

// contents maps each file to its content, and each link to "-> target".
func contents(files fs.FS) map[string]string {
	found := map[string]string{}
	check(fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeSymlink {
			found[name] = "-> " + must(fs.ReadLink(files, name))
		} else if err == nil && !entry.IsDir() {
			found[name] = string(must(fs.ReadFile(files, name)))
		}
		return err
	}))
	return found
}

// snapshot has the mtimes of folders too, which show a lock file that came and went.
func (f folder) snapshot() map[string]string {
	files := os.DirFS(f.dir)
	content := contents(files)
	found := map[string]string{}
	check(fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		info := must(entry.Info())
		found[name] = fmt.Sprint(info.Mode(), info.ModTime(), digest.SHA256.FromString(content[name]))
		return err
	}))
	return found
}
