package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/watch"
)

// errEdited ends a run that a later one is about to take over.
var errEdited = errors.New("the source has changed")

// watch runs again after each edit, until it is interrupted.
func (a *app) watch(ctx context.Context, cmd *cli.Command) error {
	for _, flag := range []string{"commit", "debug"} {
		if cmd.IsSet(flag) {
			return usageError(cmd, fmt.Errorf("--watch does not go with --%s", flag))
		}
	}
	session := engine.NewSession(ctx)
	// unsettled holds the runs whose jobs may still need their leases.
	var unsettled []*work
	settle := func() {
		session.Wait()
		for _, w := range unsettled {
			w.close()
		}
		unsettled = nil
	}
	defer settle()

	var watcher *watch.Watcher
	for first := true; ; first = false {
		w, err := openWork(cmd)
		if err != nil {
			return err
		}
		unsettled, w.options.Session, w.repeated = append(unsettled, w), session, !first
		err = a.prepare(ctx, w)
		// A mistake in the call stays, but one in the pipeline can be edited away.
		if _, inPipeline := errors.AsType[exitCode](err); first && (err != nil && !inPipeline || w.options.Source == nil) {
			return err
		}
		if w.options.Source != nil {
			watcher = watch.New(ctx, w.options.Source, w.definition)
		}
		round, endRound := context.WithCancelCause(ctx)
		edited := make(chan []string, 1)
		go func() {
			edited <- watcher.Await(ctx)
			endRound(errEdited)
		}()
		if err == nil {
			err = a.execute(round, w)
		}
		if round.Err() == nil {
			if _ = a.conclude(ctx, err); session.Idle() {
				settle()
			}
			a.screen.Notice("watching for changes; Ctrl-C stops")
		}
		paths := <-edited
		if ctx.Err() != nil {
			return exitInterrupted
		}
		a.screen.Edited(paths)
	}
}

// ownOutput returns the files that standard output and error lead to. As source,
// each run would start the next.
func ownOutput() []string {
	return []string{resolve("/dev/stdout"), resolve("/dev/stderr")}
}
