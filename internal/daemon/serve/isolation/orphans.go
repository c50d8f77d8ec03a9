package isolation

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

// ReapOrphans collects the exit status of orphaned processes, as PID 1 must, until the context ends. A runc that is
// stopped while it creates a container leaves that container's first process to the daemon.
func ReapOrphans(ctx context.Context) {
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, unix.SIGCHLD)
	defer signal.Stop(childEnded)
	for {
		select {
		case <-ctx.Done():
			return
		case <-childEnded:
		}
		// Each step ends several children, and one look at /proc a second is enough for all of them.
		time.Sleep(time.Second)

		paths, _ := filepath.Glob("/proc/[0-9]*/stat")
		for _, path := range paths {
			stat, _ := os.ReadFile(path)
			if pid, isDeadOrphan := deadOrphan(stat); isDeadOrphan {
				_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
			}
		}
	}
}

// deadOrphan reads the content of /proc/PID/stat, and reports whether the process is a zombie that nobody waits for.
//
// That excludes the processes that the daemon has started itself, as os/exec needs their exit codes. Those are in the
// daemon's session. The stages of `runc init` can be in that session too, and are recognised by their names.
func deadOrphan(stat []byte) (pid int, isDeadOrphan bool) {
	// The process's name is in parentheses, and can hold any character.
	nameEnd := bytes.LastIndexByte(stat, ')') + 1
	pidAndName := stat[:nameEnd]
	_, _ = fmt.Sscan(string(pidAndName), &pid)
	var state rune
	var parent, group, session int
	_, _ = fmt.Sscanf(string(stat[nameEnd:]), " %c %d %d %d", &state, &parent, &group, &session)

	const daemonPID = 1
	startedByDaemon := session == daemonPID && !bytes.Contains(pidAndName, []byte("(runc:["))
	return pid, state == 'Z' && parent == daemonPID && !startedByDaemon
}
