package source

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// check fails the test on any error.
func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listFiles writes files into a new folder, and lists it. The file secrets.env is omitted.
func listFiles(t *testing.T, files map[string]string) *Tree {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o644))
	}
	tree, err := List(t.Context(), Options{Root: root, Omit: []string{filepath.Join(root, "secrets.env")}})
	check(t, err)
	return tree
}

func TestFolderOutsideGitObeysIgnoreFiles(t *testing.T) {
	tree := listFiles(t, map[string]string{
		".gitignore":     "\uFEFF*.log\r\n\r\n# comment\r\n/build/\r\n",
		"a.log":          "",
		"build/x":        "",
		"secrets.env":    "",
		"sub/.gitignore": "!keep.log\nlocal\n",
		"sub/keep.log":   "",
		"sub/b.log":      "",
		"sub/build/y":    "",
		"sub/local":      "",
		"local":          "",
		"sub/.git/HEAD":  "",
	})
	got := tree.Paths()
	want := []string{".gitignore", "local", "sub/.gitignore", "sub/build/y", "sub/keep.log"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPackRefusesAFileThatChangedAfterHashing(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"same size": func(path string) error { return os.WriteFile(path, []byte("other"), 0o644) },
		"shorter":   func(path string) error { return os.Truncate(path, 1) },
		"removed":   os.Remove,
		"a link":    func(path string) error { return errors.Join(os.Remove(path), os.Symlink("/dev/zero", path)) },
		"a folder":  func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o755)) },
	} {
		tree := listFiles(t, map[string]string{"file": "first"})
		_, err := tree.Digest(t.Context(), tree.All())
		check(t, err)
		check(t, change(tree.diskPath("file")))
		if err := tree.Pack(t.Context(), tree.All(), io.Discard); !errors.Is(err, ErrChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUnfilteredListsEveryFileAndFilterPicksSome(t *testing.T) {
	options := listFiles(t, map[string]string{".gitignore": "*.log\n", "out/a.log": "", "secrets.env": ""}).options
	options.Unfiltered = true
	options.Outputs = []string{filepath.Join(options.Root, "out")}
	tree, err := List(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	logs := tree.Filter(tree.All(), func(path string) bool { return path == "out/a.log" })
	if !slices.Equal(logs, Set{1}) || !slices.Equal(tree.All(), Set{0, 1, 2}) {
		t.Errorf("got %v of %v", logs, tree.All())
	}
}
