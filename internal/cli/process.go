// Package cli holds the commands of ingot. A command parses its flags, calls the package that does the work,
// and turns the result into output and an exit code.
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
	_ "github.com/ingot-ci/ingot/internal/system/headroom"
)

// exitWithin leaves the jobs of a cancelled run their grace.
const exitWithin = runner.Grace + 4*time.Second

// abortWithin leaves a run whose jobs were killed the time to store its record and show its summary.
const abortWithin = 2 * time.Second

// aborted ends at the second signal, and kills the jobs that this process runs.
var aborted, abort = context.WithCancel(context.Background())

// errHungUp is why a command is cancelled when its terminal closes.
var errHungUp = fmt.Errorf("the terminal has closed: %w", context.Canceled)

// hasJobs is set by a command that runs jobs itself.
var hasJobs atomic.Bool

// lingers is set by a command that lets its work finish after the first signal.
var lingers atomic.Bool

// Main runs the command that args names, and returns its exit code. It takes over the signals of the process.
func Main(args []string, stdin *os.File, stdout, stderr io.Writer) int {
	// Libraries would write into the display. The daemon turns this on again.
	logrus.SetOutput(io.Discard)
	log.SetOutput(io.Discard)
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go exitOnSignals(signals, cancel)
	return run(ctx, args, stdin, stdout, stderr)
}

// exitOnSignals cancels the command at the first signal, and kills its jobs and ends it at the second. It does
// not leave that to the signal's own action, as a command that a script starts with & has SIGINT ignored.
func exitOnSignals(signals <-chan os.Signal, cancel context.CancelCauseFunc) {
	if first := <-signals; first == syscall.SIGHUP {
		cancel(errHungUp)
	} else {
		cancel(nil)
	}
	// The command may be stuck on a pipe that no one reads.
	var tooLate <-chan time.Time
	if !lingers.Load() {
		tooLate = time.After(exitWithin)
	}
	select {
	case <-signals:
	case <-tooLate:
	}
	if hasJobs.Load() {
		abort()
		select {
		case <-signals:
		case <-time.After(abortWithin):
		}
	}
	os.Exit(int(exitInterrupted))
}
