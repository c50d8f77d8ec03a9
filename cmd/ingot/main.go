// Command ingot runs CI pipelines on an embedded BuildKit.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/ingot-ci/ingot/internal/engine/runner"
	_ "github.com/ingot-ci/ingot/internal/headroom"
)

// exitWithin leaves the jobs of a cancelled run their grace.
const exitWithin = runner.Grace + 4*time.Second

// lingers is set by a command that lets its work finish after the first signal.
var lingers atomic.Bool

func main() {
	// Libraries would write into the display. The daemon turns this on again.
	logrus.SetOutput(io.Discard)
	log.SetOutput(io.Discard)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, func() {
		// A second signal ends the process at once. So does this, should it be
		// stuck on a pipe that no one reads.
		stop()
		if time.Sleep(exitWithin); !lingers.Load() {
			os.Exit(int(exitInterrupted))
		}
	})
	os.Exit(run(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}
