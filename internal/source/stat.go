package source

import (
	"io/fs"
	"strings"
	"time"
)

// stat is what changes with every edit of a file. No program can set ctime.
type stat struct {
	size, mtime, ctime int64
	inode, device      uint64
}

// sighting is what was at a path. Its mode is 0 if nothing is known.
type sighting struct {
	mode fs.FileMode
	stat stat
}

const linkMode = fs.ModeSymlink | 0o777

// settledBy reports whether any edit after that moment has to change the stat.
// One within the same tick of the filesystem's clock would not, and neither
// would the rest of a write that was under way.
func (s stat) settledBy(moment time.Time) bool {
	const slowestWrite = 10 << 20 // Bytes a second.
	margin := 100*time.Millisecond + time.Duration(s.size/(slowestWrite/1000))*time.Millisecond
	if s.ctime%int64(time.Second) == 0 {
		margin += 2 * time.Second
	}
	return s.ctime < moment.Add(-margin).UnixNano()
}

func byPath(f file, name string) int { return strings.Compare(f.path, name) }
