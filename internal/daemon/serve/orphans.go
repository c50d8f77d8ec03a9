package serve

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// reapOrphans does PID 1's duty. A runc that is stopped while it creates a
// container leaves that container's first process to the daemon.
func reapOrphans(ctx context.Context) {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	defer signal.Stop(ended)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ended:
		}
		time.Sleep(time.Second)
		stats, _ := filepath.Glob("/proc/[0-9]*/stat")
		for _, path := range stats {
			stat, _ := os.ReadFile(path)
			if pid, is := deadOrphan(stat); is {
				_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
			}
		}
	}
}

// deadOrphan passes over what the daemon has started itself, as os/exec needs
// those exit codes. They are in its session, and are no stage of `runc init`.
func deadOrphan(stat []byte) (pid int, is bool) {
	var state rune
	var parent, group, session int
	// A name can hold any character.
	end := bytes.LastIndexByte(stat, ')') + 1
	name := stat[:end]
	rest := stat[end:]
	_, _ = fmt.Sscan(string(name), &pid)
	_, _ = fmt.Sscanf(string(rest), " %c %d %d %d", &state, &parent, &group, &session)
	return pid, state == 'Z' && parent == 1 && (session != 1 || bytes.Contains(name, []byte("(runc:[")))
}
