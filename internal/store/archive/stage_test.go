package archive

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"testing"
)

// writeTree writes files by their paths. A content of "-> TARGET" makes a link.
func writeTree(t *testing.T, root *os.Root, folder string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		name = path.Join(folder, name)
		err := root.MkdirAll(path.Dir(name), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = root.Symlink(target, name)
		} else if err == nil {
			err = root.WriteFile(name, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func readTree(root *os.Root) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		if target, err := root.Readlink(name); err == nil {
			files[name] = "-> " + target
		} else if !entry.IsDir() {
			content, _ := root.ReadFile(name)
			files[name] = string(content)
		}
		return nil
	})
	return files
}

func newTestStage(t *testing.T, root *os.Root, files map[string]string) *Stage {
	t.Helper()
	stage, err := NewStage(root, "job")
	if err != nil {
		t.Fatal(err)
	}
	writeTree(t, root, stage.Folder, files)
	return stage
}

func newTestRoot(t *testing.T) *os.Root {
	t.Helper()
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	return root
}

func TestAStageChangesNothingBeforeItsCommit(t *testing.T) {
	root := newTestRoot(t)
	before := map[string]string{
		"job/app": "old", "job/lib/a": "old", "job/lib/mine": "mine", "job/was-folder/x": "old", "job/was-file": "old",
		"job/was-link": "-> ../other", "other/file": "other",
	}
	next := map[string]string{
		"app":           "new",
		"lib/a":         "new",
		"was-folder":    "new",
		"was-file/x":    "new",
		"was-link/file": "new",
	}
	writeTree(t, root, ".", before)

	newTestStage(t, root, next).Close()
	if got := readTree(root); !maps.Equal(got, before) {
		t.Errorf("without a commit, there is %q", got)
	}

	stage := newTestStage(t, root, next)
	if err := stage.Commit(); err != nil {
		t.Fatal(err)
	}
	stage.Close()
	want := map[string]string{"job/lib/mine": "mine", "other/file": "other"}
	for name, content := range next {
		want["job/"+name] = content
	}
	if got := readTree(root); !maps.Equal(got, want) {
		t.Errorf("after the commit, there is %q", got)
	}
}

func TestOnlyAnAbandonedStageIsRemoved(t *testing.T) {
	root := newTestRoot(t)
	live := newTestStage(t, root, map[string]string{"live": "whole"})
	killed := newTestStage(t, root, map[string]string{"killed": "half"})
	// That is all that the death of its process does.
	_ = killed.lock.Close()

	newTestStage(t, root, nil).Close()
	if err := live.Commit(); err != nil {
		t.Fatal(err)
	}
	live.Close()
	if got := readTree(root); !maps.Equal(got, map[string]string{"job/live": "whole"}) {
		t.Errorf("there is %q", got)
	}
}
