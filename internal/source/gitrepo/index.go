package gitrepo

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // It is the hash that git's format uses.
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"slices"
	"strings"
)

// This file reads and writes .git/index, as gitformat-index(5) describes it. go-git has only the form with SHA-1.

const (
	// indexSignature starts the header, which goes on with the version and the number of entries.
	indexSignature   = "DIRC"
	indexCountOffset = 8
	indexHeaderSize  = 12

	// An entry starts with the file's times, device, inode, mode, owner and size. The object's id, the flags and the
	// path follow.
	indexStatSize   = 40
	indexModeOffset = 24
	indexFlagsSize  = 2

	// The flags hold the length of the path, and say whether a second field of flags follows.
	indexNameMask = 0x0fff
	indexExtended = 0x4000
	// indexSkipWorktree is a bit of the second field, which exists from version 3 on.
	indexSkipWorktree = 0x4000
)

var errIndex = errors.New("the index of the git history is malformed")

// index lists the files of a commit. It holds none of the times and sizes that git records of a working tree.
type index struct {
	newHash func() hash.Hash
	// entries is sorted by path.
	entries []indexEntry
}

type indexEntry struct {
	path string
	mode uint32
	id   []byte
	// skipWorktree makes git treat the file as unchanged, although the working tree lacks it.
	skipWorktree bool
}

// parseIndex reads version 2 of the format, which History.Pack writes. It drops the extensions, which are only caches.
func parseIndex(data []byte) (*index, error) {
	if !bytes.HasPrefix(data, []byte(indexSignature+"\x00\x00\x00\x02")) {
		return nil, errIndex
	}

	// An index does not name its hash algorithm, so determine it from the checksum at the end.
	for _, newHash := range []func() hash.Hash{sha1.New, sha256.New} {
		checksum := newHash()
		end := len(data) - checksum.Size()
		if end < indexHeaderSize {
			break
		}
		checksum.Write(data[:end])
		if !bytes.Equal(checksum.Sum(nil), data[end:]) {
			continue
		}

		count := binary.BigEndian.Uint32(data[indexCountOffset:])
		entries, err := parseIndexEntries(data[indexHeaderSize:end], count, checksum.Size())
		if err != nil {
			return nil, err
		}
		return &index{newHash: newHash, entries: entries}, nil
	}
	return nil, errIndex
}

func parseIndexEntries(data []byte, count uint32, idSize int) ([]indexEntry, error) {
	pathOffset := indexStatSize + idSize + indexFlagsSize
	var entries []indexEntry
	for range count {
		if len(data) < pathOffset {
			return nil, errIndex
		}
		path, _, _ := bytes.Cut(data[pathOffset:], []byte{0})
		size := paddedSize(pathOffset + len(path))
		if len(data) < size {
			return nil, errIndex
		}
		entries = append(entries, indexEntry{
			path: string(path),
			mode: binary.BigEndian.Uint32(data[indexModeOffset:]),
			id:   data[indexStatSize : indexStatSize+idSize],
		})
		data = data[size:]
	}
	return entries, nil
}

// find returns where the entry of a path is, or would be.
func (x *index) find(path string) (position int, found bool) {
	return slices.BinarySearchFunc(x.entries, path, func(entry indexEntry, path string) int {
		return strings.Compare(entry.path, path)
	})
}

// paddedSize adds the one to eight NULs that end an entry.
func paddedSize(size int) int {
	return size + 8 - size%8
}

// marshal returns the index as a file, in version 3 of the format only if an entry needs that.
func (x *index) marshal() []byte {
	version := uint32(2)
	if slices.ContainsFunc(x.entries, func(entry indexEntry) bool { return entry.skipWorktree }) {
		version = 3
	}

	data := binary.BigEndian.AppendUint32([]byte(indexSignature), version)
	data = binary.BigEndian.AppendUint32(data, uint32(len(x.entries)))
	for _, entry := range x.entries {
		data = append(data, entry.marshal()...)
	}
	checksum := x.newHash()
	checksum.Write(data)
	return checksum.Sum(data)
}

func (e indexEntry) marshal() []byte {
	record := make([]byte, indexStatSize)
	binary.BigEndian.PutUint32(record[indexModeOffset:], e.mode)
	record = append(record, e.id...)

	flags := uint16(min(len(e.path), indexNameMask))
	if e.skipWorktree {
		record = binary.BigEndian.AppendUint16(record, flags|indexExtended)
		record = binary.BigEndian.AppendUint16(record, indexSkipWorktree)
	} else {
		record = binary.BigEndian.AppendUint16(record, flags)
	}

	record = append(record, e.path...)
	padding := paddedSize(len(record)) - len(record)
	return append(record, make([]byte, padding)...)
}
