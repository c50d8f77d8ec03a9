package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Launched is the daemon's side of launch.
type Launched struct {
	// Orphaned is closed when a launcher that the daemon is tied to has gone.
	Orphaned <-chan struct{}
	Settings Settings
	ready    *os.File
}

// Enter returns nil unless this process was launched as the daemon. Otherwise
// it returns once the process is root in its namespaces.
func Enter() (*Launched, error) {
	stage := os.Getenv(stageVariable)
	if stage == "" || os.Getpid() != 1 {
		return nil, nil
	}
	if stage != stageRegained {
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			return nil, fmt.Errorf("the command that started the daemon has gone: %w", err)
		}
	}
	if stage == stageUnmapped {
		// A process without ids loses its capabilities at exec. Another exec brings them back.
		err := os.Setenv(stageVariable, stageRegained)
		return nil, errors.Join(err, syscall.Exec(os.Args[0], os.Args, os.Environ()))
	}
	syscall.CloseOnExec(readyFD)
	orphaned := make(chan struct{})
	if os.Getenv(tiedVariable) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			close(orphaned)
		}()
	}
	launched := &Launched{Orphaned: orphaned, ready: os.NewFile(readyFD, "ready")}
	return launched, errors.Join(json.Unmarshal([]byte(os.Getenv(settingsVariable)), &launched.Settings),
		os.Unsetenv(settingsVariable))
}

// Report tells the launcher that the daemon is ready, or why it is not.
func (l *Launched) Report(err error) {
	var answer readiness
	if err != nil {
		answer = readiness{Error: err.Error(), Fix: fault.Fix(err)}
	}
	_ = json.NewEncoder(l.ready).Encode(answer)
	_ = l.ready.Close()
}
