package cachemount

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// testVolume is a volume that steps enter and write without a container.
type testVolume struct {
	volume
	t *testing.T
}

func newTestVolume(t *testing.T) testVolume {
	manager := NewManager(daemon.Files{Dir: t.TempDir()})
	return testVolume{manager.volumeAt(t.TempDir()), t}
}

func (v testVolume) check(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}

func (v testVolume) begin(name job.Execution) *writer {
	v.t.Helper()
	// A real step begins more than one tick of the filesystem's clock after the last has written.
	time.Sleep(2 * longestTick)
	isSound, err := v.rollBack()
	v.check(err)
	w, err := v.enter(v.t.Context(), name, !isSound)
	v.check(err)
	return w
}

func (v testVolume) write(w *writer, names ...string) {
	v.t.Helper()
	for _, name := range names {
		path := filepath.Join(v.path(w.folder()), name)
		v.check(os.MkdirAll(filepath.Dir(path), 0o755))
		v.check(os.WriteFile(path, nil, 0o644))
	}
}

func (v testVolume) holds(want ...string) {
	v.t.Helper()
	var got []string
	data := v.path(stepcall.VolumeData)
	v.check(filepath.WalkDir(data, func(path string, _ fs.DirEntry, err error) error {
		if path != data {
			got = append(got, path[len(data)+1:])
		}
		return err
	}))
	if !slices.Equal(got, want) {
		v.t.Errorf("the cache holds %q, want %q", got, want)
	}
}

func TestWhatIsRolledBack(t *testing.T) {
	v := newTestVolume(t)
	first := v.begin("first")
	v.write(first, "kept/old", "moved/inside")
	v.check(first.leave(true))

	second := v.begin("second")
	v.write(second, "kept/new", "fresh/deep/file", "not-utf-8-\xff/file")
	data := v.path(stepcall.VolumeData)
	v.check(os.Rename(data+"/moved", data+"/published"))
	elsewhere := filepath.Join(t.TempDir(), "file")
	v.check(os.WriteFile(elsewhere, nil, 0o644))
	v.check(os.Symlink(filepath.Dir(elsewhere), data+"/link"))
	v.check(second.leave(false))
	v.holds("kept", "kept/old")
	if _, err := os.Stat(elsewhere); err != nil {
		t.Errorf("a link has been followed: %v", err)
	}
}

func TestAStepThatGoesOnKeepsItsFilesUntilItEnds(t *testing.T) {
	v := newTestVolume(t)
	first := v.begin("first")
	v.write(first, "old")
	v.check(first.leave(true))

	steady := v.begin("steady")
	v.write(steady, "tree/begun")
	cutOff := v.begin("cut-off")
	v.write(cutOff, "half")
	v.check(cutOff.leave(false))
	v.write(steady, "tree/ended")
	v.holds("half", "old", "tree", "tree/begun", "tree/ended")

	late := v.begin("late")
	if !late.hasSpare {
		t.Error("a step gets to see what is half written")
	}
	v.write(late, "spare")
	// No part of the steady step's tree may stay without the rest.
	v.check(steady.leave(true))
	v.holds("old")
	v.check(late.leave(true))
	if left, _ := filepath.Glob(v.path(sparePrefix + "*")); len(left) > 0 {
		t.Errorf("%q is left", left)
	}
}
