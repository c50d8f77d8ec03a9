package cli

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/standalone"
	"github.com/ingot-ci/ingot/internal/cli/terminal"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// attempts starts a run again when it has found a blob damaged or missing.
func (a *app) attempts(ctx context.Context, w *work) ([]job.Outcome, error) {
	repair := engine.Repair{Jobs: w.jobs, Blobs: w.state.blobs, Notice: a.screen.Notice}
	return repair.Run(func(done map[string]job.Outcome) ([]job.Outcome, error) {
		w.options.Done = done
		return a.attempt(ctx, w)
	})
}

func (a *app) attempt(ctx context.Context, w *work) ([]job.Outcome, error) {
	progress := a.progress(w.cmd, w.jobs)
	var deliveries errgroup.Group
	w.listen(func(event job.Event) {
		w.observe(event)
		// The next run says what becomes of the jobs that this one leaves.
		end, ended := event.(job.Ended)
		if !ended || !errors.Is(context.Cause(ctx), errEdited) {
			progress.Handle(event)
		}
		// A run of a watch may never get to its end.
		if ended && w.options.Session != nil && ctx.Err() == nil {
			deliveries.Go(func() error { return w.deliver(context.WithoutCancel(ctx), end.Outcome) })
		}
	})
	if w.options.Shell != "" {
		w.options.Terminal = terminal.New(a.stdin, a.stdout, progress.Pause)
	} else if w.cmd.Bool("debug") {
		// Standard output is for the result.
		w.options.Terminal = terminal.New(a.stdin, a.screen, progress.Pause)
	}
	outcomes, err := standalone.Run(ctx, w.options)
	if ctx.Err() == nil && w.options.Session == nil {
		err = cmp.Or(err, w.deliver(ctx, outcomes...))
	}
	err = cmp.Or(err, deliveries.Wait())
	w.listen(func(job.Event) {})
	progress.Close()
	return outcomes, err
}

func (w *work) deliver(ctx context.Context, outcomes ...job.Outcome) error {
	for _, outcome := range outcomes {
		if w.out.root == nil {
			break
		} else if err := w.options.Shared.FetchAllDeferred(ctx, outcome.Name, &outcome.Result); err != nil {
			return err
		} else if w.server != nil {
			if err := w.server.Fetch(ctx, api.BlobsOf(&outcome)...); err != nil {
				return err
			}
		}
	}
	return w.out.deliver(ctx, w.state.blobs, outcomes)
}
