package source

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"path/filepath"
)

// Memory keeps the stat cache from one command to the next.
type Memory interface {
	Read() (data []byte, found bool)
	Write(data []byte) error
}

// A stat cache is a count, an entry for each file, all paths, and a checksum.
// An entry is the path's length, the mode, the five fields of the stat, and the
// hash. The mode is 0 where the stat does not vouch for a hash.
const entrySize = 4 + 4 + 5*8 + sha256.Size

var (
	order    = binary.LittleEndian
	checksum = crc32.MakeTable(crc32.Castagnoli)
)

func encodeStats(files []file) []byte {
	size := 4 + len(files)*entrySize + 4
	for i := range files {
		size += len(files[i].path)
	}
	data := order.AppendUint32(make([]byte, 0, size), uint32(len(files)))
	for i := range files {
		f := &files[i]
		data = order.AppendUint32(order.AppendUint32(data, uint32(len(f.path))), uint32(f.mode))
		if !f.vouched {
			order.PutUint32(data[len(data)-4:], 0)
		}
		for _, field := range [...]uint64{
			uint64(f.stat.size), uint64(f.stat.mtime), uint64(f.stat.ctime), f.stat.inode, f.stat.device,
		} {
			data = order.AppendUint64(data, field)
		}
		data = append(data, f.sum[:]...)
	}
	for i := range files {
		data = append(data, files[i].path...)
	}
	return seal(data)
}

func seal(data []byte) []byte { return order.AppendUint32(data, crc32.Checksum(data, checksum)) }

// decodeStats returns no files for a damaged cache.
func decodeStats(data []byte) []file {
	if len(data) < 8 || crc32.Checksum(data[:len(data)-4], checksum) != order.Uint32(data[len(data)-4:]) {
		return nil
	}
	count := int(order.Uint32(data))
	body := data[4 : len(data)-4]
	if count > len(body)/entrySize {
		return nil
	}
	files := make([]file, count)
	paths := string(body[count*entrySize:])
	for i := range files {
		f := &files[i]
		entry := body[i*entrySize:][:entrySize]
		length := int(order.Uint32(entry))
		if length > len(paths) {
			return nil
		}
		field := func(n int) uint64 { return order.Uint64(entry[8+8*n:]) }
		f.path = paths[:length]
		paths = paths[length:]
		f.mode = fs.FileMode(order.Uint32(entry[4:]))
		f.stat = stat{int64(field(0)), int64(field(1)), int64(field(2)), field(3), field(4)}
		f.sum = [sha256.Size]byte(entry[entrySize-sha256.Size:])
		f.vouched = f.mode != 0
	}
	return files
}

// vouch marks a file that was just hashed, if its stat can stand for its content from now on.
func (t *Tree) vouch(f *file) {
	if !f.steady || !f.stat.settledBy(t.listed) {
		return
	}
	trusted, known := t.devices[f.stat.device]
	if !known {
		trusted = keepsCtime(filepath.Join(t.options.Root, f.path))
		t.devices[f.stat.device] = trusted
	}
	f.vouched = trusted
	if trusted {
		t.learnt += fileCost + f.size
	}
}

// fileCost is what handling a file takes beyond its content, in bytes of content.
const fileCost = 8 << 10

// Remember saves the stat cache, unless that takes longer than it would spare.
func (t *Tree) Remember() {
	const costOfSaving = 32 // For each file, in bytes of content.
	if t.options.Memory != nil && t.learnt > int64(len(t.files))*costOfSaving {
		// Without it, the next run is only slower.
		t.learnt, _ = 0, t.options.Memory.Write(encodeStats(t.files))
	}
}
