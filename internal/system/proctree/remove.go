package proctree

import (
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// RemoveAll removes a folder that commands have worked in, even if they left parts of it read-only, as Go does with
// its modules. It follows no link.
func RemoveAll(dir string) error {
	dir = filepath.Clean(dir)
	if err := os.RemoveAll(dir); err == nil {
		return nil
	}

	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	name := filepath.Base(dir)
	makeWritable(parent, name)

	// On Windows, a file cannot be removed while a virus scanner, or a process that is just ending, has it open.
	var retryFor time.Duration
	if runtime.GOOS == "windows" {
		retryFor = 5 * time.Second
	}
	poll(retryFor, func() bool {
		err = parent.RemoveAll(name)
		return err == nil
	})
	return err
}

// makeWritable makes a folder and the folders below it writable. It ignores errors, since the removal that follows
// reports what is still in its way.
func makeWritable(parent *os.Root, name string) {
	info, err := parent.Lstat(name)
	if err != nil || !info.IsDir() {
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
		makeWritable(root, child)
	}
}
