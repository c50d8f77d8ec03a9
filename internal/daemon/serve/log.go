package serve

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const maxLog = 1 << 20

// rotatingLog writes to the daemon's standard error. If that is the named file, it is
// moved aside when full. The descriptor follows, as the runtime writes a crash there.
type rotatingLog struct {
	name   string
	stream *os.File
	mu     sync.Mutex
}

func (l *rotatingLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if open, err := l.stream.Stat(); err == nil && open.Size() > maxLog {
		if named, err := os.Stat(l.name); err == nil && os.SameFile(open, named) {
			l.rotate()
		}
	}
	return l.stream.Write(p)
}

// rotate leaves the stream at the name if it fails, as on a full disk, so that a later write tries again.
func (l *rotatingLog) rotate() {
	fresh, err := os.OpenFile(l.name+".new", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return
	}
	defer fresh.Close()
	if os.Rename(l.name, l.name+".old") == nil && os.Rename(fresh.Name(), l.name) == nil {
		_ = unix.Dup3(int(fresh.Fd()), int(l.stream.Fd()), 0)
	}
}
