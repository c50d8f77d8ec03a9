package frozen

import (
	"errors"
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

// contents describes each file and folder, apart from folders that hold no file if onlyFiles is set.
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

// thaw does what BuildKit does with a snapshot.
func thaw(t *testing.T, blobs *cas.Store, base digest.Digest, removed []string, snapshot *Snapshot) string {
	dir := t.TempDir()
	root := must(os.OpenRoot(dir))
	defer root.Close()
	unpack := func(blob digest.Digest) {
		r := must(blobs.Reader(blob))
		check(errors.Join(archive.Extract(r, root, "w"), r.Close()))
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
		// A file is in the way of a folder.
		if above := filepath.Join(root, filepath.Join(parts[:i]...)); os.MkdirAll(above, 0o755) != nil {
			check(errors.Join(os.Remove(above), os.Mkdir(above, 0o755)))
		}
	}
	path := filepath.Join(root, filepath.Join(parts...))
	check(os.RemoveAll(path))
	if random.IntN(4) > 0 {
		check(os.WriteFile(path, []byte{byte(random.IntN(2))}, 0))
		check(os.Chmod(path, []fs.FileMode{0o644, 0o755}[random.IntN(2)]))
	}
}

func TestSnapshotsAndDiffsAgreeWithTheFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	root := t.TempDir()
	blobs := must(cas.Open(t.TempDir()))
	check(os.WriteFile(filepath.Join(root, "ballast"), []byte(strings.Repeat("x", 4*layerCost)), 0o644))
	earlier := map[digest.Digest]map[string]string{"": {}}
	forms := map[string]int{}
	for range 80 {
		editAtRandom(random, root)
		tree := must(source.List(t.Context(), source.Options{Root: root, Unfiltered: true}))
		store := New(blobs, tree)
		snapshot := must(store.Freeze(t.Context(), tree.All(), "family"))
		forms[fmt.Sprint(len(snapshot.Changes) > 0, len(snapshot.Removed) > 0)]++

		want := contents(root, true)
		for name := range maps.Clone(want) {
			for ; name != "."; want[name] = "folder" {
				name = filepath.Dir(name)
			}
		}
		patched := thaw(t, blobs, snapshot.Base.Digest, snapshot.Removed, snapshot)
		trimmed := thaw(t, blobs, must(Trim(blobs, snapshot.Base.Digest, snapshot.Removed)), nil, snapshot)
		if !maps.Equal(contents(patched, false), want) || !maps.Equal(contents(trimmed, false), want) {
			t.Fatalf("%+v gives\n%v and\n%v, want\n%v", snapshot, contents(patched, false), contents(trimmed, false),
				want)
		}

		now := contents(root, true)
		for set, files := range earlier {
			both := maps.Clone(files)
			maps.Copy(both, now)
			wanted := slices.DeleteFunc(slices.Sorted(maps.Keys(both)),
				func(name string) bool { return files[name] == now[name] })
			changes, known := store.Diff(t.Context(), set, tree.All())
			if !known || !slices.EqualFunc(changes, wanted, func(c source.Change, name string) bool {
				return c.Path == name &&
					(c.Before.Mode == 0) == (files[name] == "") && (c.After.Mode == 0) == (now[name] == "")
			}) {
				t.Fatalf("the changes are %v, want those of %v", changes, wanted)
			}
		}
		earlier[snapshot.Set] = now
	}
	if len(forms) != 3 || forms["false false"] < 2 {
		t.Errorf("the edits do not exercise patches, removals and new bases: %v", forms)
	}
}
