package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestReadFileStaysInTheSource(t *testing.T) {
	tree := listFiles(t, map[string]string{
		".gitignore": "ignored\n", "ignored": "", "secrets.env": "", "ci/deep/a": "text", "ci/b": "text",
		"full": strings.Repeat("x", maxReadSize), "big": strings.Repeat("x", maxReadSize+1),
	})
	root := tree.options.Root
	for name, target := range map[string]string{
		"folder": "ci/deep", "ci/up": "../folder/a", "secret": "secrets.env", "loop": "loop",
		"out": "../" + filepath.Base(root) + "/ci/b", "absolute": "/ci/b",
	} {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	tree, err := tree.Relist(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"ci/b", "./ci/b", "folder/a", "ci/up", "folder/../b"} {
		if got, err := tree.ReadFile(t.Context(), name); string(got) != "text" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for name, want := range map[string]error{
		"ignored": fs.ErrNotExist, "secret": fs.ErrNotExist, "out": fs.ErrNotExist, "absolute": fs.ErrNotExist,
		"ci": fs.ErrNotExist, "ci/b/c": fs.ErrNotExist, "loop": syscall.ELOOP, "big": errTooLarge, "full": nil,
	} {
		if _, err := tree.ReadFile(t.Context(), name); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}
