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

// A listing describes a set of files, and the set's digest is the hash of its listing. For each file, in the order of
// paths, a listing has the mode in octal, a space, the path, a NUL, and the 32 bytes of the content's hash.

var errListing = errors.New("a listing of source files is malformed")

// Version is one state of a path. The zero Version means that no file is at the path.
type Version struct {
	Mode fs.FileMode
	Sum  [sha256.Size]byte
}

// Change is a path at which two sets differ.
type Change struct {
	Path          string
	Before, After Version
}

func (f *file) version() Version { return Version{Mode: f.mode, Sum: f.sum} }

// WriteListing writes the listing of a hashed set.
func (t *Tree) WriteListing(set Set, w io.Writer) error {
	// A small set gets a small buffer.
	const typicalRecordSize = 128
	out := bufio.NewWriterSize(w, min(copyBufferSize, typicalRecordSize*len(set)))
	for _, i := range set {
		entry := &t.files[i]
		record := strconv.AppendUint(out.AvailableBuffer(), uint64(entry.mode), 8)
		record = append(record, ' ')
		record = append(record, entry.path...)
		record = append(record, 0)
		record = append(record, entry.sum[:]...)
		// Flush returns the error of any write.
		_, _ = out.Write(record)
	}
	return out.Flush()
}

// cutRecord reads the first record of a listing, and returns the listing's rest.
func cutRecord(listing []byte) (path []byte, version Version, rest []byte, err error) {
	octal, rest, _ := bytes.Cut(listing, []byte{' '})
	path, rest, _ = bytes.Cut(rest, []byte{0})
	mode, err := strconv.ParseUint(string(octal), 8, 32)
	if err != nil || len(rest) < sha256.Size {
		return nil, Version{}, nil, errListing
	}
	version = Version{Mode: fs.FileMode(mode), Sum: [sha256.Size]byte(rest)}
	return path, version, rest[sha256.Size:], nil
}

// Compare returns how a hashed set differs from an earlier listing, in the order of paths. It also returns the files
// of the set that are new or changed.
func (t *Tree) Compare(listing []byte, set Set) (changes []Change, changed Set, err error) {
	addChange := func(index int32, before Version) {
		entry := &t.files[index]
		changes = append(changes, Change{Path: entry.path, Before: before, After: entry.version()})
		changed = append(changed, index)
	}

	// Both are sorted by path, so they are consumed side by side.
	for len(listing) > 0 {
		path, before, rest, err := cutRecord(listing)
		if err != nil {
			return nil, nil, err
		}
		listing = rest

		for len(set) > 0 && t.files[set[0]].path < string(path) {
			addChange(set[0], Version{})
			set = set[1:]
		}
		isRemoved := len(set) == 0 || t.files[set[0]].path != string(path)
		if isRemoved {
			changes = append(changes, Change{Path: string(path), Before: before})
			continue
		}
		if t.files[set[0]].version() != before {
			addChange(set[0], before)
		}
		set = set[1:]
	}
	for _, index := range set {
		addChange(index, Version{})
	}
	return changes, changed, nil
}

// ChangedSince returns the paths at which a Tree differs from an earlier one, sorted.
func (t *Tree) ChangedSince(earlier *Tree) []string {
	var paths []string
	before := earlier.files
	after := t.files
	for len(before) > 0 || len(after) > 0 {
		switch {
		case len(after) == 0 || (len(before) > 0 && before[0].path < after[0].path):
			// The file has been removed.
			paths = append(paths, before[0].path)
			before = before[1:]
		case len(before) == 0 || after[0].path < before[0].path:
			// The file is new.
			paths = append(paths, after[0].path)
			after = after[1:]
		default:
			if after[0].differsFrom(&before[0]) {
				paths = append(paths, after[0].path)
			}
			before = before[1:]
			after = after[1:]
		}
	}
	return paths
}

// differsFrom compares two files by their hashes. If either is not hashed, their stats decide.
func (f *file) differsFrom(other *file) bool {
	if f.mode != other.mode {
		return true
	}
	if f.hashed && other.hashed {
		return f.sum != other.sum
	}
	return f.stat != other.stat
}
