package serve

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxLog is the size in bytes beyond which the daemon's log is moved aside.
const maxLog = 1 << 20

// rotatingLog writes to the daemon's standard error. If that stream is the named file, the file is moved aside when
// it is full. The stream's own descriptor is then pointed at the new file, as the Go runtime reports a crash there.
type rotatingLog struct {
	name   string
	stream *os.File
	mu     sync.Mutex
}

func (l *rotatingLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.needsRotation() {
		l.rotate()
	}
	return l.stream.Write(p)
}

// needsRotation reports whether the stream is the named file, and is full.
func (l *rotatingLog) needsRotation() bool {
	open, err := l.stream.Stat()
	if err != nil || open.Size() <= maxLog {
		return false
	}
	named, err := os.Stat(l.name)
	return err == nil && os.SameFile(open, named)
}

// rotate starts a new file. It creates that file first, so that on a full disk the old one keeps its name, and a
// later write tries again.
func (l *rotatingLog) rotate() {
	fresh, err := os.OpenFile(l.name+".new", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	defer fresh.Close()
	if err := os.Rename(l.name, l.name+".old"); err != nil {
		return
	}
	if err := os.Rename(fresh.Name(), l.name); err != nil {
		return
	}
	_ = unix.Dup3(int(fresh.Fd()), int(l.stream.Fd()), 0)
}
