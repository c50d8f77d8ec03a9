//go:build !linux

package source

import (
	"io/fs"
	"os"
)

// Only on Linux does the stat cache trust a stat. On other systems, each file is read for each command.

const readFlags = os.O_RDONLY

// lstat describes what is at an absolute path, without following a link there.
func lstat(name string) (fileInfo, error) {
	info, err := os.Lstat(name)
	if err != nil {
		return fileInfo{}, err
	}
	return fileInfo{mode: modeOf(info.Mode()), stat: stat{size: info.Size(), mtime: info.ModTime().UnixNano()}}, nil
}

func modeOf(mode fs.FileMode) fs.FileMode {
	switch {
	case mode.IsDir():
		return fs.ModeDir
	case mode.Type() == fs.ModeSymlink:
		return linkMode
	case mode.IsRegular() && mode&ownerExecuteBit != 0:
		return executableMode
	case mode.IsRegular():
		return fileMode
	default:
		return fs.ModeIrregular
	}
}

// lstatAll returns the zero fileInfo for each file, so that the lister calls lstat itself.
func lstatAll(_ string, files []file) []fileInfo { return make([]fileInfo, len(files)) }

func hasStat(*os.File, stat) bool { return false }

func keepsCtime(string) bool { return false }
