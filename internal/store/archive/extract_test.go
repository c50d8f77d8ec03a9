package archive

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// No job can make these archives, but a damaged or foreign store could hold them.
func TestExtractStaysInItsFolder(t *testing.T) {
	link := func(path, target string) Entry { return Entry{Path: path, Mode: fs.ModeSymlink, Link: target} }
	for name, entries := range map[string][]Entry{
		"parent":               {{Path: "../other/file"}},
		"through a link":       {link("up", "../other"), {Path: "up/file"}},
		"through a later link": {{Path: "up", Mode: fs.ModeDir | 0o755}, link("up", "../other"), {Path: "up/file"}},
		"the folder itself":    {link(".", "other"), {Path: "file"}},
	} {
		var data bytes.Buffer
		w := NewWriter(&data)
		for _, entry := range entries {
			if err := w.Add(entry); err != nil {
				t.Fatal(err)
			}
		}
		dir := t.TempDir()
		other := filepath.Join(dir, "other")
		if err := w.Close(); err != nil || os.Mkdir(other, 0o755) != nil {
			t.Fatal(err)
		}
		root, err := os.OpenRoot(dir)
		if err != nil {
			t.Fatal(err)
		}
		err = Extract(&data, root, "job")
		if left, _ := os.ReadDir(other); err == nil || len(left) > 0 {
			t.Errorf("%s: the error is %v, and the other folder holds %v", name, err, left)
		}
		_ = root.Close()
	}
}
