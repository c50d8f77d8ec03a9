package source

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWhatTheSourceLeavesOutIsNoted(t *testing.T) {
	tree := folderOf(t, map[string]string{
		"kept": "", "deleted": "", "docs/a": "", "docs/b": "", "secrets.env": "", "pipe": "", "was-a-file": "",
	})
	at := func(name string) string { return filepath.Join(tree.options.Root, name) }
	git := gitIn(t, tree.options.Root)
	git("init")
	git("add", "--all")
	git("update-index", "--skip-worktree", "docs/a", "docs/b", "kept")
	for _, submodule := range []string{"copied", "empty"} {
		git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+","+submodule)
	}
	err := errors.Join(
		os.RemoveAll(at("docs")), os.Remove(at("deleted")), os.Remove(at("pipe")), syscall.Mkfifo(at("pipe"), 0o644),
		os.Mkdir(at("empty"), 0o755), os.Mkdir(at("copied"), 0o755), os.WriteFile(at("copied/a"), nil, 0o644),
		os.Remove(at("was-a-file")), os.Mkdir(at("was-a-file"), 0o755), os.WriteFile(at("was-a-file/a"), nil, 0o644),
	)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"the submodule copied is not checked out, so no job sees it",
		"the submodule empty is not checked out, so no job sees it",
		"docs/a is outside the sparse checkout, so no job sees it, nor 1 more like it",
		"secrets.env is in git, but holds secrets or Ingot's own files, so no job sees it",
		"pipe is a socket, pipe or device, so no job sees it",
	}
	// Root can read any folder.
	if os.Geteuid() != 0 {
		if err := os.Mkdir(at("closed"), 0); err != nil {
			t.Fatal(err)
		}
		want = append(want[:4:4], "closed cannot be read, so no job sees it", want[4])
	}
	tree, err = tree.Again(t.Context())
	if err != nil {
		t.Fatal(err)
	}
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
