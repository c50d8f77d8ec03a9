package source

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ingot-ci/ingot/internal/source/gittest"
)

func TestWhatTheSourceLeavesOutIsNoted(t *testing.T) {
	repo := gittest.NewRepo(t)
	for _, name := range []string{"kept", "deleted", "docs/a", "docs/b", "secrets.env", "pipe", "was-a-file"} {
		repo.Write(name, "")
	}
	repo.Git("add", "--all")
	repo.Git("update-index", "--skip-worktree", "docs/a", "docs/b", "kept")
	for _, submodule := range []string{"copied", "empty"} {
		repo.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+","+submodule)
	}
	for _, name := range []string{"docs", "deleted", "pipe", "was-a-file"} {
		check(t, os.RemoveAll(repo.Path(name)))
	}
	check(t, syscall.Mkfifo(repo.Path("pipe"), 0o644))
	check(t, os.Mkdir(repo.Path("empty"), 0o755))
	repo.Write("copied/a", "", "was-a-file/a", "")

	want := []string{
		"the submodule copied is not checked out, so no job sees it",
		"the submodule empty is not checked out, so no job sees it",
		"docs/a is outside the sparse checkout, so no job sees it, nor 1 more like it",
		"secrets.env is in git, but holds secrets or Ingot's own files, so no job sees it",
		"pipe is a socket, pipe or device, so no job sees it",
	}
	// Root can read any folder.
	if os.Geteuid() != 0 {
		check(t, os.Mkdir(repo.Path("closed"), 0))
		want = append(want[:4:4], "closed cannot be read, so no job sees it", want[4])
	}

	tree, err := List(t.Context(), Options{Root: repo.Dir, Omit: []string{repo.Path("secrets.env")}})
	check(t, err)
	var got []string
	for _, note := range tree.Copy().Notes() {
		fact, _, _ := strings.Cut(note, ";")
		got = append(got, fact)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the notes, -want +got:\n%s", diff)
	}
	if diff := cmp.Diff([]string{"kept", "was-a-file/a"}, tree.Paths()); diff != "" {
		t.Errorf("the files, -want +got:\n%s", diff)
	}
}
