package proctree

import (
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// RemoveAll removes a folder that commands have worked in, even if they left
// parts of it read-only, as Go does with its modules. It follows no link.
func RemoveAll(dir string) error {
	dir = filepath.Clean(dir)
	if os.RemoveAll(dir) == nil {
		return nil
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	unlock(parent, filepath.Base(dir))
	var patience time.Duration
	// A virus scanner, or a process that is just ending, may still hold a file.
	if runtime.GOOS == "windows" {
		patience = 5 * time.Second
	}
	poll(patience, func() bool {
		err = parent.RemoveAll(filepath.Base(dir))
		return err == nil
	})
	return err
}

// unlock makes a folder and those below it writable. What it cannot do, the removal reports.
func unlock(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	root, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer root.Close()
	folder, err := root.Open(".")
	if err != nil {
		return
	}
	children, _ := folder.Readdirnames(-1)
	folder.Close()
	for _, child := range children {
		unlock(root, child)
	}
}
