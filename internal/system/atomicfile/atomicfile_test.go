package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// requireOnly fails unless the file has that content and nothing else is left in its folder.
func requireOnly(t *testing.T, path, want string) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil || string(content) != want {
		t.Errorf("the file holds %q (%v), want %q", content, err, want)
	}
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil || len(entries) != 1 {
		t.Errorf("the folder holds %v (%v), want the file alone", entries, err)
	}
}

func TestAFailedWriteLeavesTheOldContent(t *testing.T) {
	for _, noSync := range []bool{false, true} {
		file := File{Path: filepath.Join(t.TempDir(), "record"), Mode: 0o600, NoSync: noSync}
		if err := file.WriteBytes([]byte("old")); err != nil {
			t.Fatal(err)
		}
		err := file.Write(func(content io.Writer) error {
			_, _ = io.WriteString(content, "half of the")
			return io.ErrUnexpectedEOF
		})
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("Write returned %v, want the error of fill", err)
		}
		requireOnly(t, file.Path, "old")

		if err := file.WriteBytes([]byte("new")); err != nil {
			t.Fatal(err)
		}
		requireOnly(t, file.Path, "new")
	}
}

func TestAFileKeepsItsMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	for _, mode := range []fs.FileMode{0o600, 0o666} {
		if err := WriteFile(path, []byte("private"), mode); err != nil {
			t.Fatal(err)
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if info.Mode() != 0o600 {
		t.Errorf("the mode is %v, want that of the first write", info.Mode())
	}
}

func TestAnErrorNamesTheFileAndNotItsTemporary(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "record")
	err := WriteFile(path, nil, 0o600)
	failed, isPathError := errors.AsType[*fs.PathError](err)
	if !isPathError || failed.Path != path {
		t.Errorf("the error is %v, want one about %s", err, path)
	}
}
