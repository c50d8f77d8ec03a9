package frozen

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// contents describes each file below root and, unless onlyFiles is set, each folder.
func contents(root string, onlyFiles bool) map[string]string {
	found := map[string]string{}
	check(fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if entry.IsDir() && !onlyFiles {
			found[name] = "folder"
		} else if !entry.IsDir() {
			content, _ := os.ReadFile(filepath.Join(root, name))
			found[name] = fmt.Sprint(must(entry.Info()).Mode(), digest.FromBytes(content))
		}
		return err
	}))
	return found
}

// unpackSnapshot does with a snapshot what BuildKit does, and returns the resulting folder.
func unpackSnapshot(t *testing.T, blobs *cas.Store, base digest.Digest, removed []string, snapshot *Snapshot) string {
	dir := t.TempDir()
	root := must(os.OpenRoot(dir))
	defer root.Close()
	unpack := func(blob digest.Digest) {
		reader := must(blobs.Reader(blob))
		check(archive.Extract(reader, root, "w"))
		check(reader.Close())
	}

	unpack(base)
	for _, name := range removed {
		check(root.RemoveAll("w/" + name))
	}
	if snapshot.Patch != nil {
		unpack(snapshot.Patch.Digest)
	}
	return filepath.Join(dir, "w")
}

func editAtRandom(random *rand.Rand, root string) {
	parts := make([]string, 1+random.IntN(3))
	for i := range parts {
		parts[i] = []string{"a", "a.b", "b"}[random.IntN(3)]
		above := filepath.Join(root, filepath.Join(parts[:i]...))
		if err := os.MkdirAll(above, 0o755); err != nil {
			// A file is in the way of the folder.
			check(os.Remove(above))
			check(os.Mkdir(above, 0o755))
		}
	}
	path := filepath.Join(root, filepath.Join(parts...))
	check(os.RemoveAll(path))
	if random.IntN(4) > 0 {
		check(os.WriteFile(path, []byte{byte(random.IntN(2))}, 0))
		check(os.Chmod(path, []fs.FileMode{0o644, 0o755}[random.IntN(2)]))
	}
}

// withFolders adds to a description of files the folders above them.
func withFolders(files map[string]string) map[string]string {
	all := maps.Clone(files)
	for name := range files {
		for name != "." {
			name = filepath.Dir(name)
			all[name] = "folder"
		}
	}
	return all
}

// checkChanges compares the changes that Diff has found with descriptions of the files before and after.
func checkChanges(t *testing.T, changes []source.Change, before, after map[string]string) {
	t.Helper()
	both := maps.Clone(before)
	maps.Copy(both, after)
	isUnchanged := func(name string) bool { return before[name] == after[name] }
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(both)), isUnchanged)

	describes := func(change source.Change, name string) bool {
		isAdded := change.Before.Mode == 0
		isRemoved := change.After.Mode == 0
		return change.Path == name && isAdded == (before[name] == "") && isRemoved == (after[name] == "")
	}
	if !slices.EqualFunc(changes, want, describes) {
		t.Fatalf("the changes are %v, want those of %v", changes, want)
	}
}

func TestSnapshotsAndDiffsAgreeWithTheFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	root := t.TempDir()
	blobs := must(cas.Open(t.TempDir()))
	// Only a large source is stored as patches.
	check(os.WriteFile(filepath.Join(root, "large"), []byte(strings.Repeat("x", 4*layerCost)), 0o644))

	earlier := map[digest.Digest]map[string]string{"": {}}
	type form struct{ hasChanges, hasRemovals bool }
	forms := map[form]int{}
	for range 80 {
		editAtRandom(random, root)
		files := contents(root, true)
		tree := must(source.List(t.Context(), source.Options{Root: root, Unfiltered: true}))
		store := New(blobs, tree)
		snapshot := must(store.Freeze(t.Context(), tree.All(), "family"))
		forms[form{hasChanges: len(snapshot.Changes) > 0, hasRemovals: len(snapshot.Removed) > 0}]++

		trimmedBase := must(Trim(blobs, snapshot.Base.Digest, snapshot.Removed))
		patched := contents(unpackSnapshot(t, blobs, snapshot.Base.Digest, snapshot.Removed, snapshot), false)
		trimmed := contents(unpackSnapshot(t, blobs, trimmedBase, nil, snapshot), false)
		want := withFolders(files)
		if !maps.Equal(patched, want) || !maps.Equal(trimmed, want) {
			t.Fatalf("%+v gives\n%v and\n%v, want\n%v", snapshot, patched, trimmed, want)
		}

		for set, earlierFiles := range earlier {
			changes, known := store.Diff(t.Context(), set, tree.All())
			if !known {
				t.Fatalf("the set %s is not known", set)
			}
			checkChanges(t, changes, earlierFiles, files)
		}
		earlier[snapshot.Set] = files
	}
	if len(forms) != 3 || forms[form{}] < 2 {
		t.Errorf("the edits do not exercise patches, removals and new bases: %v", forms)
	}
}
