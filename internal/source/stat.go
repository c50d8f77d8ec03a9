package source

import (
	"io/fs"
	"time"
)

// The only permission that the source keeps for a file is whether its owner may execute it.
const (
	fileMode       fs.FileMode = 0o644
	executableMode fs.FileMode = 0o755
	linkMode                   = fs.ModeSymlink | 0o777
	// unknownMode is a mode that no real file has.
	unknownMode fs.FileMode = 0

	ownerExecuteBit = 0o100
)

// stat holds file metadata, at least one field of which changes with every edit. No program can set a file's ctime. The
// times are in nanoseconds since 1970.
type stat struct {
	size, mtime, ctime int64
	inode, device      uint64
}

// fileInfo describes what is at a path. The zero value means that nothing is known.
type fileInfo struct {
	// mode is one of the modes above, fs.ModeDir, or fs.ModeIrregular for anything else.
	mode fs.FileMode
	stat stat
}

const (
	// clockTick is a generous bound on one tick of a filesystem's clock.
	clockTick = 100 * time.Millisecond
	// coarseClockTick is added for a filesystem that seems to keep only whole seconds.
	coarseClockTick = 2 * time.Second
	// slowestWrite is the speed of a slow write in bytes a millisecond, which is 10 MiB a second.
	slowestWrite = (10 << 20) / 1000
)

// settledBy reports whether every edit after the given moment is sure to change the stat. An edit within the same tick
// of the filesystem's clock as the last one would not, and neither would the rest of a write that was under way.
func (s stat) settledBy(moment time.Time) bool {
	margin := clockTick + time.Duration(s.size/slowestWrite)*time.Millisecond
	if s.ctime%int64(time.Second) == 0 {
		margin += coarseClockTick
	}
	return s.ctime < moment.Add(-margin).UnixNano()
}
