package cli

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/cli/terminal"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// attempts starts a run again when it has found a blob damaged or missing.
func (a *app) attempts(ctx context.Context, w *work) ([]job.Outcome, error) {
	const maxRepairs = 3
	outcomes, err := a.attempt(ctx, w)
	for repairs := 0; engine.Repairable(err) && repairs < maxRepairs && w.keepDone(outcomes); repairs++ {
		a.screen.Notice(err.Error() + "; starting again without it")
		outcomes, err = a.attempt(ctx, w)
	}
	return outcomes, err
}

func (a *app) attempt(ctx context.Context, w *work) ([]job.Outcome, error) {
	progress := a.progress(w.cmd, w.options.Jobs)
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
	outcomes, err := engine.Run(ctx, w.options)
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
		} else if err := w.options.Shared.DeliverAll(ctx, outcome.Name, &outcome.Result); err != nil {
			return err
		} else if w.server != nil {
			if err := w.server.Fetch(ctx, api.BlobsOf(&outcome)...); err != nil {
				return err
			}
		}
	}
	return w.out.deliver(ctx, w.state.blobs, outcomes)
}

// keepDone lets what has executed stand in the next attempt. It is false if that
// would have to repeat what may have had side effects.
func (w *work) keepDone(outcomes []job.Outcome) bool {
	done := map[string]job.Outcome{}
	for i, outcome := range outcomes {
		ended := outcome.Status == job.Passed || outcome.Status == job.Failed
		// This attempt may have stopped before the job's turn.
		if earlier, found := w.options.Done[outcome.Name]; found && !ended {
			outcome = earlier
			ended = true
		}
		if ended && !outcome.Cached && w.state.blobs.Keep(outcome.Result.Blobs()...) {
			done[outcome.Name] = outcome
		} else if hadEffects(w.options.Jobs[i], outcome) {
			return false
		}
	}
	w.options.Done = done
	return true
}

func hadEffects(planned *pipeline.Job, outcome job.Outcome) bool {
	for k, step := range outcome.Result.Steps {
		if step.Cached || step.Status == job.Skipped {
			continue
		}
		// The steps of a job that waited for its needs are not known here.
		if planned.Deferred || planned.Steps[k].Reuse.Never != "" || outcome.Outside != nil {
			return true
		}
		// Only a job that has passed says whether its connections were downloads.
		mayConnect := planned.Steps[k].Reuse.Vouched || planned.Steps[k].Inputs != nil
		if outcome.Status != job.Passed && len(step.Reached) > 0 && !mayConnect {
			return true
		}
	}
	return false
}
