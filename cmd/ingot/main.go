// Command ingot runs CI pipelines on an embedded BuildKit.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	_ "github.com/ingot-ci/ingot/internal/headroom"
)

const exitWithin = 4 * time.Second

func main() {
	// Libraries would write into the display. The daemon turns this on again.
	logrus.SetOutput(io.Discard)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, func() {
		// A second signal ends the process at once. So does this, should it be
		// stuck on a pipe that no one reads.
		stop()
		time.Sleep(exitWithin)
		os.Exit(int(exitInterrupted))
	})
	os.Exit(run(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr))
}
