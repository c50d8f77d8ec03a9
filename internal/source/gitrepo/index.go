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
	indexHeaderSize = 12
	// indexStatSize covers an entry's times, device, inode, mode, owner and size.
	indexStatSize   = 40
	indexModeOffset = 24

	indexNameMask     = 0x0fff
	indexExtended     = 0x4000
	indexSkipWorktree = 0x4000
)

var errIndex = errors.New("the index of the git history is malformed")

// index is the files of a commit, without anything that git has seen of a working tree.
type index struct {
	newHash func() hash.Hash
	// entries is sorted by path.
	entries []indexEntry
}

type indexEntry struct {
	path string
	mode uint32
	id   []byte
	// skipWorktree has git take the file for unchanged although it is not there.
	skipWorktree bool
}

// parseIndex reads version 2, which History.Pack writes. It drops the extensions, which are only caches.
func parseIndex(data []byte) (*index, error) {
	for _, newHash := range []func() hash.Hash{sha1.New, sha256.New} {
		checksum := newHash()
		end := len(data) - checksum.Size()
		if end < indexHeaderSize || !bytes.HasPrefix(data, []byte("DIRC\x00\x00\x00\x02")) {
			break
		}
		checksum.Write(data[:end])
		if bytes.Equal(checksum.Sum(nil), data[end:]) {
			count := binary.BigEndian.Uint32(data[8:])
			entries, err := parseIndexEntries(data[indexHeaderSize:end], count, checksum.Size())
			return &index{newHash: newHash, entries: entries}, err
		}
	}
	return nil, errIndex
}

func parseIndexEntries(data []byte, count uint32, idSize int) ([]indexEntry, error) {
	const flagsSize = 2
	pathOffset := indexStatSize + idSize + flagsSize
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
	return slices.BinarySearchFunc(x.entries, path, func(e indexEntry, path string) int {
		return strings.Compare(e.path, path)
	})
}

// paddedSize adds the one to eight NULs that end an entry.
func paddedSize(size int) int {
	return size + 8 - size%8
}

func (x *index) marshal() []byte {
	version := uint32(2)
	var body []byte
	for _, e := range x.entries {
		record := make([]byte, indexStatSize)
		binary.BigEndian.PutUint32(record[indexModeOffset:], e.mode)
		record = append(record, e.id...)
		flags := uint16(min(len(e.path), indexNameMask))
		if e.skipWorktree {
			version = 3
			record = binary.BigEndian.AppendUint16(record, flags|indexExtended)
			record = binary.BigEndian.AppendUint16(record, indexSkipWorktree)
		} else {
			record = binary.BigEndian.AppendUint16(record, flags)
		}
		record = append(record, e.path...)
		body = append(body, record...)
		body = append(body, make([]byte, paddedSize(len(record))-len(record))...)
	}
	data := binary.BigEndian.AppendUint32([]byte("DIRC"), version)
	data = binary.BigEndian.AppendUint32(data, uint32(len(x.entries)))
	data = append(data, body...)
	checksum := x.newHash()
	checksum.Write(data)
	return checksum.Sum(data)
}
