package cli

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/ingot-ci/ingot/engine/runner"
	// Its initialiser delays the first garbage collection, which speeds up every short command.
	_ "github.com/ingot-ci/ingot/internal/system/headroom"
)

const (
	// exitWithin is how long a command may take to end after the first signal. It is longer than runner.Grace, so that
	// the jobs of a cancelled run have time to clean up.
	exitWithin = runner.Grace + 4*time.Second
	// abortWithin is how long a run gets, after its jobs were killed, to store its record and show its summary.
	abortWithin = 2 * time.Second
)

// errHungUp is the cause with which a command is cancelled when its terminal closes.
var errHungUp = fmt.Errorf("the terminal has closed: %w", context.Canceled)

// process is the state that the running command shares with the signal handler.
type process struct {
	// aborted ends at the second signal, and kills the jobs that this process runs. abort ends it.
	aborted context.Context
	abort   context.CancelFunc
	// hasJobs is set by a command that runs jobs itself.
	hasJobs atomic.Bool
	// lingers is set by a command that has no time limit to finish its work after the first signal.
	lingers atomic.Bool
}

func newProcess() *process {
	aborted, abort := context.WithCancel(context.Background())
	return &process{aborted: aborted, abort: abort}
}

// Main runs the command that args names, and returns its exit code. It takes over the signals of the process.
func Main(args []string, stdin *os.File, stdout, stderr io.Writer) int {
	// Libraries would write their logs into the display. The daemon turns the logs on again.
	logrus.SetOutput(io.Discard)
	log.SetOutput(io.Discard)

	p := newProcess()
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go p.exitOnSignals(signals, cancel)
	return p.run(ctx, args, stdin, stdout, stderr)
}

// exitOnSignals cancels the command at the first signal. At the second, it kills the command's jobs and ends the
// process. It exits explicitly because restoring the signal's default handling is not enough: a command that a script
// starts with & inherits an ignored SIGINT.
func (p *process) exitOnSignals(signals <-chan os.Signal, cancel context.CancelCauseFunc) {
	if <-signals == syscall.SIGHUP {
		cancel(errHungUp)
	} else {
		cancel(nil)
	}

	// The command may be stuck on a pipe that no one reads.
	var tooLate <-chan time.Time
	if !p.lingers.Load() {
		tooLate = time.After(exitWithin)
	}
	select {
	case <-signals:
	case <-tooLate:
	}

	if p.hasJobs.Load() {
		p.abort()
		select {
		case <-signals:
		case <-time.After(abortWithin):
		}
	}
	os.Exit(int(exitInterrupted))
}
