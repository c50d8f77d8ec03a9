//go:build !linux

package source

import (
	"io/fs"
	"os"
)

// These systems have no stat cache, so each file is read.

const readFlags = os.O_RDONLY

func look(name string) (sighting, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return sighting{}, err
	}
	seen := sighting{mode: fs.ModeIrregular, stat: stat{size: info.Size(), mtime: info.ModTime().UnixNano()}}
	switch mode := info.Mode(); {
	case mode.IsDir():
		seen.mode = fs.ModeDir
	case mode.Type() == fs.ModeSymlink:
		seen.mode = linkMode
	case mode.IsRegular() && mode&0o100 != 0:
		seen.mode = 0o755
	case mode.IsRegular():
		seen.mode = 0o644
	}
	return seen, nil
}

func lookAt(_ string, files []file) []sighting { return make([]sighting, len(files)) }
func hasStat(*os.File, stat) bool              { return false }
func keepsCtime(string) bool                   { return false }
