package cachemount

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"
)

// minHashLength is the number of hexadecimal digits of a SHA-1. The shorter hashes in cargo's file names stand for a
// configuration, not for content.
const minHashLength = 40

// isBookkeeping reports whether an entry of a folder belongs to a package manager, and cannot be the output of a build
// under a fixed name. Package managers rewrite some of those entries in each use. Leaving them out also keeps the walk
// of a large download cache short.
func isBookkeeping(folderPath, name string) bool {
	switch name {
	case "_cacache", "_logs", "_update-notifier-last-checked":
		// These are npm's packages, logs and time stamp.
		return true
	case "sumdb", "trim.txt":
		// These are Go's checksums, and the time of the last trim of its build cache.
		return true
	case "download", "lock":
		// Go's module cache has these in its folder "cache".
		return path.Base(folderPath) == "cache"
	case "archive-v0":
		// uv unpacks each wheel into a new folder in here.
		return true
	}
	if strings.HasPrefix(name, "npm-") && yarnPackage.MatchString(name) {
		return true
	}
	isGoModule := strings.Contains(name, "@v") && moduleVersion.MatchString(name)
	leadingDigits := len(name) - len(strings.TrimLeft(name, "0123456789abcdef"))
	return isGoModule || leadingDigits >= minHashLength
}

// moduleVersion matches the version in the name of a Go module's folder.
var moduleVersion = regexp.MustCompile(`@v\d+\.\d+\.\d+`)

// yarnPackage matches the end of the name of a folder into which Yarn 1 has unpacked a package.
var yarnPackage = regexp.MustCompile(`-[0-9a-f]{40}(-integrity)?$`)

// fileVersion changes when a file is written or replaced, but not when it only gets another owner or a hard link.
type fileVersion struct {
	inode uint64
	size  int64
	mtime int64
}

// inventory holds the files and links of a cache mount by their paths, without bookkeeping.
type inventory map[string]fileVersion

// takeInventory lists a folder. Another step may be changing the folder, so it follows no link out of the folder, and
// skips what has gone.
func takeInventory(dir string) (inventory, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	files := inventory{}
	return files, files.addFolder(root, "")
}

func (inv inventory) addFolder(folder *os.Root, folderPath string) error {
	listing, err := folder.Open(".")
	if err != nil {
		return err
	}
	defer listing.Close()
	names, err := listing.Readdirnames(-1)
	if err != nil {
		return err
	}

	for _, name := range names {
		if isBookkeeping(folderPath, name) {
			continue
		}
		if err := ignoreNotExist(inv.addEntry(folder, name, path.Join(folderPath, name))); err != nil {
			return err
		}
	}
	return nil
}

func (inv inventory) addEntry(parent *os.Root, name, entryPath string) error {
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		inv[entryPath] = versionOf(info)
		return nil
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return inv.addFolder(folder, entryPath)
}

func versionOf(info fs.FileInfo) fileVersion {
	return fileVersion{inode: info.Sys().(*syscall.Stat_t).Ino, size: info.Size(), mtime: info.ModTime().UnixNano()}
}

// isIntactIn reports whether a later inventory has all files of this one, unchanged. It is false for the first files
// in an empty cache mount, as those may stand in for files that have been evicted.
func (inv inventory) isIntactIn(later inventory) bool {
	if len(inv) == 0 {
		return len(later) == 0
	}
	for name, version := range inv {
		if later[name] != version {
			return false
		}
	}
	return true
}
