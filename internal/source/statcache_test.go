package source

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sys/unix"
)

type fakeStatCache struct{ data []byte }

func (m *fakeStatCache) Read() ([]byte, bool) { return m.data, m.data != nil }

func (m *fakeStatCache) Write(data []byte) error {
	m.data = data
	return nil
}

func listAndHash(t *testing.T, options Options) (*Tree, digest.Digest) {
	t.Helper()
	tree, err := List(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	sum, err := tree.Digest(t.Context(), tree.All())
	if err != nil {
		t.Fatal(err)
	}
	tree.SaveStatCache()
	return tree, sum
}

// cachedSource returns a source whose stat cache has the hash of every file, and its digest. All files have the same
// size and mtime.
func cachedSource(t *testing.T) (Options, digest.Digest) {
	t.Helper()
	files := map[string]string{"a": "1", "b": "2", "left/c": "3", "right/c": "4"}
	options := listFiles(t, files).options
	if !keepsCtime(options.Root) {
		t.Skip("the temporary folder is on a filesystem without a stat cache")
	}
	for name := range files {
		check(t, backdate(filepath.Join(options.Root, name)))
	}

	// A file is cached only once the filesystem's clock has moved on from its ctime.
	options.StatCache = &fakeStatCache{}
	deadline := time.Now().Add(time.Minute)
	for time.Now().Before(deadline) {
		tree, sum := listAndHash(t, options)
		if !slices.ContainsFunc(tree.files, func(entry file) bool { return !entry.cacheable }) {
			return options, sum
		}
		time.Sleep(20 * time.Millisecond)
	}
	t.Fatal("the stat cache never takes the files")
	return options, ""
}

func backdate(path string) error { return os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0)) }

func swap(a, b string) error {
	return errors.Join(os.Rename(a, a+"~"), os.Rename(b, a), os.Rename(a+"~", b))
}

func TestStatCacheNoticesEveryEdit(t *testing.T) {
	for name, edit := range map[string]func(root string) error{
		"same size and mtime": func(root string) error {
			return errors.Join(os.WriteFile(root+"/a", []byte("9"), 0), backdate(root+"/a"))
		},
		"swapped files":   func(root string) error { return swap(root+"/a", root+"/b") },
		"swapped folders": func(root string) error { return swap(root+"/left", root+"/right") },
		"executable bit":  func(root string) error { return os.Chmod(root+"/a", 0o755) },
		"file to link": func(root string) error {
			return errors.Join(os.Remove(root+"/a"), os.Symlink("1", root+"/a"))
		},
		"file to folder": func(root string) error {
			return errors.Join(os.Remove(root+"/a"), os.Rename(root+"/left", root+"/a"))
		},
		"folder to link": func(root string) error {
			return errors.Join(os.Rename(root+"/left", root+"/moved"), os.Symlink("moved", root+"/left"))
		},
		"through a mapping": func(root string) error {
			file, err := os.OpenFile(root+"/a", os.O_RDWR, 0)
			if err != nil {
				return err
			}
			defer file.Close()
			page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			if err != nil {
				return err
			}
			page[0] += page[0]%7 + 1
			return unix.Munmap(page)
		},
		"through a hard link": func(root string) error {
			other := filepath.Join(root, "..", "other")
			return errors.Join(os.Link(root+"/a", other), os.WriteFile(other, []byte("9"), 0), backdate(other))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options, before := cachedSource(t)
			if err := edit(options.Root); err != nil {
				t.Fatal(err)
			}
			_, got := listAndHash(t, options)
			options.Reread = true
			_, want := listAndHash(t, options)
			if got != want || got == before {
				t.Errorf("the digest went from %s to %s, want %s", before, got, want)
			}
		})
	}
}

func TestAFileIsCachedOnlyOnceTheClockHasMovedOn(t *testing.T) {
	edited := time.Unix(1e9, 5)
	for _, test := range []struct {
		stat  stat
		later time.Duration
		want  bool
	}{
		{stat{ctime: edited.UnixNano()}, 10 * time.Millisecond, false},
		{stat{ctime: edited.UnixNano()}, -time.Hour, false},
		{stat{ctime: edited.UnixNano()}, time.Second, true},
		{stat{ctime: 1e18}, 2 * time.Second, false},
		{stat{ctime: 1e18}, 3 * time.Second, true},
		{stat{ctime: edited.UnixNano(), size: 1 << 30}, time.Minute, false},
	} {
		if got := test.stat.settledBy(edited.Add(test.later)); got != test.want {
			t.Errorf("%+v after %s: got %t", test.stat, test.later, got)
		}
	}

	// The file seems to be listed within the tick of its last edit, so a further edit could leave its stat unchanged.
	tree := listFiles(t, map[string]string{"a": "1"})
	tree.listedAt = time.Unix(0, tree.files[0].stat.ctime)
	_, err := tree.Digest(t.Context(), tree.All())
	check(t, err)
	if decodeStatCache(encodeStatCache(tree.files))[0].cacheable {
		t.Error("the stat cache has taken the file")
	}
}

func TestAFileThatChangesWhileItIsReadIsNotRemembered(t *testing.T) {
	options, before := cachedSource(t)
	options.StatCache = &fakeStatCache{}
	tree, err := List(t.Context(), options)
	check(t, err)

	left := filepath.Join(options.Root, "left")
	right := filepath.Join(options.Root, "right")
	// Moving a folder changes the stat of no file in it.
	check(t, swap(left, right))
	_, err = tree.Digest(t.Context(), tree.All())
	check(t, err)
	tree.SaveStatCache()
	check(t, swap(left, right))
	if _, after := listAndHash(t, options); after != before {
		t.Error("the stat cache has kept what was there for a moment")
	}
}

func TestADamagedStatCacheIsRebuilt(t *testing.T) {
	options, want := cachedSource(t)
	stored := options.StatCache.(*fakeStatCache)
	good := stored.data
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, good[:i]} {
			stored.data = damaged
			_, got := listAndHash(t, options)
			if got != want || !slices.Equal(stored.data, good) {
				t.Fatalf("damage at byte %d gives %s, or stays", i, got)
			}
		}
	}
}

func TestAWrongHashIsUsedUnreadButNeverPacked(t *testing.T) {
	options, want := cachedSource(t)
	stored := options.StatCache.(*fakeStatCache)
	files := decodeStatCache(stored.data)
	files[0].sum[0]++
	stored.data = encodeStatCache(files)
	tree, got := listAndHash(t, options)
	if got == want {
		t.Fatal("the stat cache is not used")
	}
	if err := tree.Pack(t.Context(), tree.All(), io.Discard); !errors.Is(err, ErrChanged) {
		t.Fatalf("packing gives %v", err)
	}
	tree, err := tree.Relist(t.Context())
	check(t, err)
	got, err = tree.Digest(t.Context(), tree.All())
	if got != want || err != nil {
		t.Errorf("the next listing gives %s, %v", got, err)
	}
}

func FuzzStatCache(f *testing.F) {
	seed := encodeStatCache([]file{{path: "a", mode: 0o644, cacheable: true}, {path: "b/c"}})
	f.Add(seed[:len(seed)-4])
	f.Fuzz(func(t *testing.T, body []byte) {
		files := decodeStatCache(appendChecksum(slices.Clone(body)))
		if again := decodeStatCache(encodeStatCache(files)); !slices.Equal(again, files) {
			t.Errorf("%+v comes back as %+v", files, again)
		}
	})
}

func FuzzListing(f *testing.F) {
	f.Add([]byte("644 a\x00" + digest.FromString("").Encoded()[:32]))
	tree := &Tree{files: []file{{path: "a", mode: 0o644}, {path: "b", mode: 0o755}}}
	f.Fuzz(func(t *testing.T, listing []byte) {
		changes, changed, _ := tree.Compare(listing, Set{0, 1})
		if len(changed) > min(2, len(changes)) || !slices.IsSorted(changed) {
			t.Errorf("got %v for %v", changed, changes)
		}
	})
}
