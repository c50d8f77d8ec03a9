package serve

import (
	"net"
	"os"
	"sync"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// socket is the daemon's listening socket.
type socket struct {
	listener *net.UnixListener
	path     string
	// file identifies this daemon's socket, as another daemon's may come to have the same path.
	file os.FileInfo
	// removing keeps two calls of remove from both finding the file, after which the second might remove a new one.
	removing sync.Mutex
}

// listen creates the daemon's socket, in place of any that a dead daemon has left.
func listen(files daemon.Files) (*socket, error) {
	created := &socket{path: files.Socket()}
	if err := os.RemoveAll(created.path); err != nil {
		return nil, err
	}
	err := files.WithSocket(func(shortPath string) error {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: shortPath})
		if err != nil {
			return err
		}
		// By the time the listener is closed, the short path does not refer to this socket.
		listener.SetUnlinkOnClose(false)
		created.listener = listener
		created.file, err = os.Stat(shortPath)
		if err != nil {
			return err
		}
		return os.Chmod(shortPath, 0o600)
	})
	if err != nil {
		return nil, err
	}
	return created, nil
}

// exists reports whether clients can still find the socket. It is false once the home has been deleted, even if a new
// home with a new daemon has taken its place.
func (s *socket) exists() bool {
	current, err := os.Stat(s.path)
	return err == nil && os.SameFile(s.file, current)
}

// remove removes the socket's file, unless that is another daemon's by now. Open connections stay open.
func (s *socket) remove() {
	s.removing.Lock()
	defer s.removing.Unlock()
	if s.exists() {
		_ = os.Remove(s.path)
	}
}
