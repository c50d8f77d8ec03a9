package source

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"io/fs"
)

// The stat cache holds each file's hash beside its stat, so that the next command need not read a file whose stat is
// unchanged.

// StatCache stores the stat cache from one command to the next.
type StatCache interface {
	Read() (data []byte, found bool)
	Write(data []byte) error
}

// These are estimates of work for one file, in bytes of content, like fileCost.
const (
	// lstatCost is saved for a file that the stat cache lists, since its stat is then taken in the background.
	lstatCost = fileCost / 4
	// saveCost is the work of writing a file's entry.
	saveCost = 32
)

// SaveStatCache saves the stat cache, unless saving takes longer than it would spare the next command.
func (t *Tree) SaveStatCache() {
	if t.options.StatCache == nil || t.unsavedWork <= int64(len(t.files))*saveCost {
		return
	}
	// After a failure, the next command is only slower.
	_ = t.options.StatCache.Write(encodeStatCache(t.files))
	t.unsavedWork = 0
}

// markCacheable lets a file that was just hashed into the stat cache, if every later edit is sure to change its stat.
func (t *Tree) markCacheable(entry *file) {
	if !entry.keptStat || !entry.stat.settledBy(t.listedAt) {
		return
	}
	trusted, known := t.trustedDevices[entry.stat.device]
	if !known {
		trusted = keepsCtime(t.diskPath(entry.path))
		t.trustedDevices[entry.stat.device] = trusted
	}

	entry.cacheable = trusted
	if trusted {
		t.unsavedWork += fileCost + entry.size
	}
}

// An encoded stat cache is the number of files, an entry of fixed size for each file, all paths, and a checksum.
const (
	countSize    = 4
	checksumSize = 4

	// An entry starts with the length of the file's path. Its mode is unknownMode if the file is not cacheable.
	modeOffset   = 4
	sizeOffset   = modeOffset + 4
	mtimeOffset  = sizeOffset + 8
	ctimeOffset  = mtimeOffset + 8
	inodeOffset  = ctimeOffset + 8
	deviceOffset = inodeOffset + 8
	sumOffset    = deviceOffset + 8
	entrySize    = sumOffset + sha256.Size
)

var (
	byteOrder     = binary.LittleEndian
	checksumTable = crc32.MakeTable(crc32.Castagnoli)
)

func encodeStatCache(files []file) []byte {
	size := countSize + len(files)*entrySize + checksumSize
	for i := range files {
		size += len(files[i].path)
	}

	data := make([]byte, 0, size)
	data = byteOrder.AppendUint32(data, uint32(len(files)))
	for i := range files {
		data = appendEntry(data, &files[i])
	}
	for i := range files {
		data = append(data, files[i].path...)
	}
	return appendChecksum(data)
}

func appendEntry(data []byte, cached *file) []byte {
	mode := cached.mode
	if !cached.cacheable {
		mode = unknownMode
	}
	data = byteOrder.AppendUint32(data, uint32(len(cached.path)))
	data = byteOrder.AppendUint32(data, uint32(mode))
	data = byteOrder.AppendUint64(data, uint64(cached.stat.size))
	data = byteOrder.AppendUint64(data, uint64(cached.stat.mtime))
	data = byteOrder.AppendUint64(data, uint64(cached.stat.ctime))
	data = byteOrder.AppendUint64(data, cached.stat.inode)
	data = byteOrder.AppendUint64(data, cached.stat.device)
	return append(data, cached.sum[:]...)
}

func appendChecksum(data []byte) []byte {
	return byteOrder.AppendUint32(data, crc32.Checksum(data, checksumTable))
}

// decodeStatCache returns no files if the data is damaged.
func decodeStatCache(data []byte) []file {
	if len(data) < countSize+checksumSize {
		return nil
	}
	end := len(data) - checksumSize
	if crc32.Checksum(data[:end], checksumTable) != byteOrder.Uint32(data[end:]) {
		return nil
	}
	count := int(byteOrder.Uint32(data))
	body := data[countSize:end]
	if count > len(body)/entrySize {
		return nil
	}

	// All paths are cut from one string, which takes one allocation.
	paths := string(body[count*entrySize:])
	files := make([]file, count)
	for i := range files {
		entry := body[i*entrySize:][:entrySize]
		pathLength := int(byteOrder.Uint32(entry))
		if pathLength > len(paths) {
			return nil
		}
		files[i].path = paths[:pathLength]
		paths = paths[pathLength:]
		decodeEntry(entry, &files[i])
	}
	return files
}

func decodeEntry(entry []byte, into *file) {
	into.mode = fs.FileMode(byteOrder.Uint32(entry[modeOffset:]))
	into.cacheable = into.mode != unknownMode
	into.stat = stat{
		size:   int64(byteOrder.Uint64(entry[sizeOffset:])),
		mtime:  int64(byteOrder.Uint64(entry[mtimeOffset:])),
		ctime:  int64(byteOrder.Uint64(entry[ctimeOffset:])),
		inode:  byteOrder.Uint64(entry[inodeOffset:]),
		device: byteOrder.Uint64(entry[deviceOffset:]),
	}
	into.sum = [sha256.Size]byte(entry[sumOffset:])
}
