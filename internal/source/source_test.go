package source

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func folderOf(t *testing.T, files map[string]string) *Tree {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	tree, err := List(t.Context(), Options{Root: root, Omit: []string{filepath.Join(root, "secrets.env")}})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func TestFolderOutsideGitObeysIgnoreFiles(t *testing.T) {
	tree := folderOf(t, map[string]string{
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
	var got []string
	for _, f := range tree.files {
		got = append(got, f.path)
	}
	if want := []string{".gitignore", "local", "sub/.gitignore", "sub/build/y", "sub/keep.log"}; !slices.Equal(got,
		want) {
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
		tree := folderOf(t, map[string]string{"file": "first"})
		if _, err := tree.Digest(t.Context(), tree.All()); err != nil ||
			change(filepath.Join(tree.options.Root, "file")) != nil {
			t.Fatal(err)
		}
		if err := tree.Pack(t.Context(), tree.All(), io.Discard); !errors.Is(err, ErrChanged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUnfilteredListsEveryFileAndFilterPicksSome(t *testing.T) {
	options := folderOf(t, map[string]string{".gitignore": "*.log\n", "out/a.log": "", "secrets.env": ""}).options
	options.Unfiltered, options.Outputs = true, []string{filepath.Join(options.Root, "out")}
	tree, err := List(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	logs := tree.Filter(tree.All(), func(path string) bool { return path == "out/a.log" })
	if !slices.Equal(logs, Set{1}) || !slices.Equal(tree.All(), Set{0, 1, 2}) {
		t.Errorf("got %v of %v", logs, tree.All())
	}
}
