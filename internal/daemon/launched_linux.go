package daemon

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Launched is what the daemon's process has from the command that launched it.
type Launched struct {
	Settings Settings
	// Orphaned is closed when the launcher has gone, if the daemon is tied to its launcher.
	Orphaned <-chan struct{}
	// ready is the pipe for Report.
	ready *os.File
}

// EnterIfLaunched finds out whether this process has been launched as the daemon, and returns nil if it has not.
// Otherwise it returns once the process is root in its namespaces.
func EnterIfLaunched() (*Launched, error) {
	stage := os.Getenv(stageVariable)
	if stage == "" || os.Getpid() != 1 {
		return nil, nil
	}
	if stage != stageRegained {
		// The launcher sends a byte once it has mapped the ids.
		if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
			return nil, fmt.Errorf("the command that started the daemon has gone: %w", err)
		}
	}
	if stage == stageUnmapped {
		return nil, regainCapabilities()
	}

	syscall.CloseOnExec(readyFD)
	launched := &Launched{Orphaned: watchLauncher(), ready: os.NewFile(readyFD, "ready")}
	if err := json.Unmarshal([]byte(os.Getenv(settingsVariable)), &launched.Settings); err != nil {
		return nil, err
	}
	// The settings may hold the password of a proxy, which the daemon's child processes must not inherit.
	if err := os.Unsetenv(settingsVariable); err != nil {
		return nil, err
	}
	return launched, nil
}

// regainCapabilities runs the program anew in this process, and returns only if that fails. A process without ids
// loses its capabilities at exec, and another exec after the ids are mapped brings them back.
func regainCapabilities() error {
	if err := os.Setenv(stageVariable, stageRegained); err != nil {
		return err
	}
	return syscall.Exec(os.Args[0], os.Args, os.Environ())
}

// watchLauncher returns the channel for Launched.Orphaned.
func watchLauncher() <-chan struct{} {
	orphaned := make(chan struct{})
	if os.Getenv(tiedVariable) != "" {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			close(orphaned)
		}()
	}
	return orphaned
}

// Report tells the launcher that the daemon is ready or, if there is an error, why it is not.
func (l *Launched) Report(err error) {
	var report readiness
	if err != nil {
		report = readiness{Error: err.Error(), Fix: fault.Fix(err)}
	}
	_ = json.NewEncoder(l.ready).Encode(report)
	_ = l.ready.Close()
}
