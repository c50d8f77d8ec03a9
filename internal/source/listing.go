package source

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"strconv"
)

// Version is one state of a path. The zero Version is that of a path with no file.
type Version struct {
	Mode fs.FileMode
	Sum  [sha256.Size]byte
}

// Change is a path at which two sets differ.
type Change struct {
	Path          string
	Before, After Version
}

// WriteListing writes what the Digest of a hashed set is the hash of: for each
// file its mode in octal, a space, its path, a NUL, and its content's hash.
func (t *Tree) WriteListing(set Set, w io.Writer) error {
	out := bufio.NewWriterSize(w, min(copyBuffer, 128*len(set)))
	for _, i := range set {
		f := &t.files[i]
		line := append(strconv.AppendUint(out.AvailableBuffer(), uint64(f.mode), 8), ' ')
		_, _ = out.Write(append(append(append(line, f.path...), 0), f.sum[:]...))
	}
	return out.Flush()
}

// ChangedSince returns the paths at which a Tree differs from an earlier one.
// Where either has not hashed a file, its stat decides.
func (t *Tree) ChangedSince(earlier *Tree) (paths []string) {
	for before, after := earlier.files, t.files; len(before) > 0 || len(after) > 0; {
		switch {
		case len(after) == 0 || len(before) > 0 && before[0].path < after[0].path:
			paths = append(paths, before[0].path)
			before = before[1:]
		case len(before) == 0 || after[0].path < before[0].path:
			paths = append(paths, after[0].path)
			after = after[1:]
		default:
			was := &before[0]
			is := &after[0]
			if hashed := was.hashed && is.hashed; was.mode != is.mode ||
				hashed && was.sum != is.sum || !hashed && was.stat != is.stat {
				paths = append(paths, is.path)
			}
			before = before[1:]
			after = after[1:]
		}
	}
	return paths
}

var errListing = errors.New("a listing of source files is malformed")

// Compare returns how a hashed set differs from a listing, in order, and the
// set's files among those changes.
func (t *Tree) Compare(listing []byte, set Set) (changes []Change, changed Set, err error) {
	differs := func(before Version) {
		f := &t.files[set[0]]
		changes = append(changes, Change{f.path, before, Version{f.mode, f.sum}})
		changed = append(changed, set[0])
	}
	for len(listing) > 0 {
		octal, rest, _ := bytes.Cut(listing, []byte{' '})
		name, rest, _ := bytes.Cut(rest, []byte{0})
		mode, err := strconv.ParseUint(string(octal), 8, 32)
		if err != nil || len(rest) < sha256.Size {
			return nil, nil, errListing
		}
		before := Version{fs.FileMode(mode), [sha256.Size]byte(rest)}
		for listing = rest[sha256.Size:]; len(set) > 0 && t.files[set[0]].path < string(name); set = set[1:] {
			differs(Version{})
		}
		if len(set) == 0 || t.files[set[0]].path != string(name) {
			changes = append(changes, Change{Path: string(name), Before: before})
			continue
		}
		if f := &t.files[set[0]]; before != (Version{f.mode, f.sum}) {
			differs(before)
		}
		set = set[1:]
	}
	for ; len(set) > 0; set = set[1:] {
		differs(Version{})
	}
	return changes, changed, nil
}
