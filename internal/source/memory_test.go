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

type memory struct{ data []byte }

func (m *memory) Read() ([]byte, bool) { return m.data, m.data != nil }

func (m *memory) Write(data []byte) error {
	m.data = data
	return nil
}

func listed(t *testing.T, options Options) (*Tree, digest.Digest) {
	t.Helper()
	tree, err := List(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	sum, err := tree.Digest(t.Context(), tree.All())
	if err != nil {
		t.Fatal(err)
	}
	tree.Remember()
	return tree, sum
}

// warm returns a source whose stat cache vouches for every file. They all have one size and mtime.
func warm(t *testing.T) (Options, digest.Digest) {
	t.Helper()
	files := map[string]string{"a": "1", "b": "2", "left/c": "3", "right/c": "4"}
	options := folderOf(t, files).options
	if !keepsCtime(options.Root) {
		t.Skip("the temporary folder is on a filesystem without a stat cache")
	}
	for name := range files {
		if err := backdate(filepath.Join(options.Root, name)); err != nil {
			t.Fatal(err)
		}
	}
	for options.Memory = (&memory{}); t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
		if tree, sum := listed(t, options); !slices.ContainsFunc(tree.files, func(f file) bool { return !f.vouched }) {
			return options, sum
		} else if time.Since(time.Unix(0, tree.files[0].stat.ctime)) > time.Minute {
			break
		}
	}
	t.Fatal("the stat cache never vouches for the files")
	return options, ""
}

func backdate(path string) error { return os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0)) }

func swap(a, b string) error {
	return errors.Join(os.Rename(a, a+"~"), os.Rename(b, a), os.Rename(a+"~", b))
}

func TestStatCacheNoticesEveryEdit(t *testing.T) {
	for name, edit := range map[string]func(root string) error{
		"same size and mtime": func(r string) error {
			return errors.Join(os.WriteFile(r+"/a", []byte("9"), 0), backdate(r+"/a"))
		},
		"swapped files":   func(r string) error { return swap(r+"/a", r+"/b") },
		"swapped folders": func(r string) error { return swap(r+"/left", r+"/right") },
		"executable bit":  func(r string) error { return os.Chmod(r+"/a", 0o755) },
		"file to link":    func(r string) error { return errors.Join(os.Remove(r+"/a"), os.Symlink("1", r+"/a")) },
		"file to folder": func(r string) error {
			return errors.Join(os.Remove(r+"/a"), os.Rename(r+"/left", r+"/a"))
		},
		"folder to link": func(r string) error {
			return errors.Join(os.Rename(r+"/left", r+"/moved"), os.Symlink("moved", r+"/left"))
		},
		"through a mapping": func(r string) error {
			file, err := os.OpenFile(r+"/a", os.O_RDWR, 0)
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
		"through a hard link": func(r string) error {
			other := filepath.Join(r, "..", "other")
			return errors.Join(os.Link(r+"/a", other), os.WriteFile(other, []byte("9"), 0), backdate(other))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options, before := warm(t)
			if err := edit(options.Root); err != nil {
				t.Fatal(err)
			}
			_, got := listed(t, options)
			options.Reread = true
			if _, want := listed(t, options); got != want || got == before {
				t.Errorf("the digest went from %s to %s, want %s", before, got, want)
			}
		})
	}
}

func TestAFileIsVouchedForOnlyOnceTheClockHasMovedOn(t *testing.T) {
	edited := time.Unix(1e9, 5)
	for _, c := range []struct {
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
		if got := c.stat.settledBy(edited.Add(c.later)); got != c.want {
			t.Errorf("%+v after %s: got %t", c.stat, c.later, got)
		}
	}

	// As if listed within the tick of its last edit, so that the next one could keep its stat.
	tree := folderOf(t, map[string]string{"a": "1"})
	tree.listed = time.Unix(0, tree.files[0].stat.ctime)
	if _, err := tree.Digest(t.Context(), tree.All()); err != nil || decodeStats(encodeStats(tree.files))[0].vouched {
		t.Errorf("the stat cache vouches for it, with the error %v", err)
	}
}

func TestAFileThatChangesWhileItIsReadIsNotRemembered(t *testing.T) {
	options, before := warm(t)
	options.Memory = &memory{}
	tree, err := List(t.Context(), options)
	left := filepath.Join(options.Root, "left")
	right := filepath.Join(options.Root, "right")
	// Moving a folder changes the stat of no file in it.
	err = errors.Join(err, swap(left, right))
	if err == nil {
		_, err = tree.Digest(t.Context(), tree.All())
	}
	tree.Remember()
	if errors.Join(err, swap(left, right)) != nil {
		t.Fatal(err)
	}
	if _, after := listed(t, options); after != before {
		t.Error("the stat cache has kept what was there for a moment")
	}
}

func TestADamagedStatCacheIsRebuilt(t *testing.T) {
	options, want := warm(t)
	stored := options.Memory.(*memory)
	good := stored.data
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, good[:i]} {
			stored.data = damaged
			if _, got := listed(t, options); got != want || !slices.Equal(stored.data, good) {
				t.Fatalf("damage at byte %d gives %s, or stays", i, got)
			}
		}
	}
}

func TestAWrongHashIsUsedUnreadButNeverPacked(t *testing.T) {
	options, want := warm(t)
	stored := options.Memory.(*memory)
	files := decodeStats(stored.data)
	files[0].sum[0]++
	stored.data = encodeStats(files)
	tree, got := listed(t, options)
	if got == want {
		t.Fatal("the stat cache is not used")
	}
	if err := tree.Pack(t.Context(), tree.All(), io.Discard); !errors.Is(err, ErrChanged) {
		t.Fatalf("packing gives %v", err)
	}
	tree, err := tree.Again(t.Context())
	if err == nil {
		got, err = tree.Digest(t.Context(), tree.All())
	}
	if got != want || err != nil {
		t.Errorf("the next listing gives %s, %v", got, err)
	}
}

func FuzzStatCache(f *testing.F) {
	seed := encodeStats([]file{{path: "a", mode: 0o644, vouched: true}, {path: "b/c"}})
	f.Add(seed[:len(seed)-4])
	f.Fuzz(func(t *testing.T, body []byte) {
		files := decodeStats(seal(slices.Clone(body)))
		if again := decodeStats(encodeStats(files)); !slices.Equal(again, files) {
			t.Errorf("%+v comes back as %+v", files, again)
		}
	})
}

func FuzzListing(f *testing.F) {
	f.Add([]byte("644 a\x00" + digest.FromString("").Encoded()[:32]))
	tree := &Tree{files: []file{{path: "a", mode: 0o644}, {path: "b", mode: 0o755}}}
	f.Fuzz(func(t *testing.T, listing []byte) {
		if changes, changed, _ := tree.Compare(listing, Set{0, 1}); len(changed) > min(2, len(changes)) ||
			!slices.IsSorted(changed) {
			t.Errorf("got %v for %v", changed, changes)
		}
	})
}
