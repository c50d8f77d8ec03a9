package daemon

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// Files locates what a home's daemon keeps on disk.
type Files struct {
	// Dir is the daemon's folder in the home.
	Dir string
}

// FilesOf returns the files of a home's daemon.
func FilesOf(ingotHome home.Home) Files { return Files{Dir: ingotHome.Daemon()} }

// Socket returns the path of the daemon's socket.
func (f Files) Socket() string { return filepath.Join(f.Dir, "ingot.sock") }

// Log returns the file to which a daemon in the background writes.
func (f Files) Log() string { return filepath.Join(f.Dir, "daemon.log") }

// Lock returns the file that a daemon keeps locked for as long as it lives.
func (f Files) Lock() string { return filepath.Join(f.Dir, "daemon.lock") }

// startLock returns the file that a command keeps locked while it starts a daemon.
func (f Files) startLock() string { return filepath.Join(f.Dir, "start.lock") }

// BuildKit returns the folder of BuildKit's state.
func (f Files) BuildKit() string { return filepath.Join(f.Dir, "buildkit") }

// Devices returns the home's folder of CDI descriptions, which add to the system's.
func (f Files) Devices() string { return filepath.Join(filepath.Dir(f.Dir), "cdi") }

// Create makes the daemon's folder. The folder's mode is what keeps other users from the socket.
func (f Files) Create() error {
	failure := func(err error) error {
		err = fmt.Errorf("cannot create the daemon's folder: %w", err)
		return fault.WithFix(err, "set INGOT_HOME to a folder of your own")
	}
	if err := os.MkdirAll(f.Dir, 0o700); err != nil {
		return failure(err)
	}
	if err := os.Chmod(f.Dir, 0o700); err != nil {
		return failure(err)
	}
	return nil
}

// WithSocket calls use with a short path of the socket, which is valid only during that call. A socket's address has
// at most 107 bytes, which the real path exceeds in a deep home.
func (f Files) WithSocket(use func(path string) error) error {
	dir, err := os.Open(f.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(f.Socket())))
}
