package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) runCommand() *cli.Command {
	return &cli.Command{
		Name:        "run",
		Usage:       "Run jobs and the jobs that they need",
		ArgsUsage:   "[JOB...]",
		Description: "Without a name, it runs every job that is not manual and has no environment.\n\nExample: ingot run test -o out",
		Flags: slices.Concat(resultFlags(), []cli.Flag{
			&cli.BoolFlag{Name: "push", Usage: "push the images that the pipeline wants pushed"},
			&cli.BoolFlag{Name: "debug", Usage: "open a shell in each step that fails"},
			&cli.BoolFlag{Name: "watch", Usage: "after each edit, run again what it affects"},
			&cli.StringFlag{Name: "trace", Usage: "write a timeline for Perfetto to `FILE`"},
		}, workFlags(), serverFlags(), []cli.Flag{projectFlag()}),
		Action: a.run,
	}
}

func resultFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:    "output",
			Aliases: []string{"o"},
			Usage:   "write artifacts, reports and images to `DIR`/JOB",
		},
		&cli.StringFlag{
			Name:  "evidence",
			Usage: "write the signed statements to `DIR`, as a bundle for verify and admit",
		},
		&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
	}
}

// run is also the action of `shell`.
func (a *app) run(ctx context.Context, cmd *cli.Command) error {
	if cmd.Bool("watch") && cmd.String("server") == "" {
		return a.watch(ctx, cmd)
	}
	w, err := openWork(cmd)
	if err != nil {
		return err
	}
	defer w.close()
	if cmd.String("server") != "" {
		err = w.connect(ctx)
	}
	if err == nil {
		err = a.prepare(ctx, w)
	}
	if err != nil {
		return err
	} else if w.server != nil {
		return a.follow(ctx, w, w.accepted, true)
	}
	return a.execute(ctx, w)
}

// openOutputs comes before the run, so that a bad path costs no time.
func (w *work) openOutputs() error {
	if err := cmp.Or(w.out.open(w.here.Root), w.evidence.open(w.here.Root)); err != nil {
		return err
	}
	if name := w.cmd.String("trace"); name != "" {
		if err := checkReplaceable(name); err != nil {
			return asMistake(fault.Writing(name, fmt.Errorf("cannot write the trace: %w", err)), "")
		}
		w.trace = report.NewTrace(w.began)
	}
	return nil
}

func (w *work) observe(event job.Event) {
	_, ended := event.(job.Ended)
	w.anyEnded = w.anyEnded || ended
	if w.trace != nil {
		w.trace.Handle(event)
	}
}

// execute runs prepared work, and reports on it.
func (a *app) execute(ctx context.Context, w *work) error {
	record := history.Record{ID: w.state.id, Status: history.Running, Started: w.began}
	arrival, err := cache.New(w.state.blobs, w.options.Namespace).Arrive(context.WithoutCancel(ctx), record.ID)
	if err != nil {
		return err
	}
	w.options.Arrival = arrival
	w.options.Abort = aborted
	hasJobs.Store(true)
	if err := w.openOutputs(); err != nil {
		return err
	} else if err := w.state.history(w.here).Save(record); err != nil {
		return err
	}
	outcomes, err := a.attempts(ctx, w)
	record.Jobs = outcomes
	w.outcomes = outcomes
	err = judge(ctx, &record, err)
	if w.anyEnded && w.options.Attestor != nil {
		// A run that passed must not seem to have its evidence.
		if unsigned := w.conclude(ctx, record); unsigned != nil && record.Status != job.Lost {
			err = judge(ctx, &record, unsigned)
		}
	}
	record.Duration = time.Since(record.Started)
	return a.present(ctx, w, record, err)
}

// present keeps the record of a run that has ended, and prints it. err is what the run ended with.
func (a *app) present(ctx context.Context, w *work, record history.Record, err error) error {
	if w.here.Root != "" {
		err = cmp.Or(err, w.state.history(w.here).Save(record))
	}
	if w.trace != nil {
		err = cmp.Or(w.writeTrace(record), err)
	}
	summary := report.Summary{Record: record, Plan: w.plan, Blobs: w.state.blobs, ListJobs: !a.isLive(w.cmd)}
	if errors.Is(context.Cause(ctx), errEdited) {
		return err
	}
	if w.anyEnded {
		a.tellOuter(ctx, w, summary)
		a.screen.Summary(summary)
	}
	if w.cmd.Bool("json") && w.original == nil {
		err = cmp.Or(report.WriteJSON(a.stdout, summary), err)
	}
	return err
}

func (w *work) writeTrace(record history.Record) error {
	var timeline bytes.Buffer
	if err := w.trace.Write(&timeline, record.ID, record.Status); err != nil {
		return err
	}
	return replaceFile(w.cmd.String("trace"), timeline.Bytes(), 0o666)
}

// judge sets a run's status, and returns the error that its command ends with.
func judge(ctx context.Context, record *history.Record, err error) error {
	_, isIncomplete := errors.AsType[*engine.IncompleteError](err)
	switch {
	case ctx.Err() != nil:
		record.Status = job.Canceled
		return exitInterrupted
	case isIncomplete:
		record.Status = job.Canceled
		record.Error = err.Error()
		return exitInterrupted
	case err != nil:
		err = explainFullDisk(err)
		record.Status = job.Lost
		record.Error = err.Error()
		return err
	case slices.ContainsFunc(record.Jobs, func(o job.Outcome) bool { return o.Status == job.Failed && !o.Allowed }):
		record.Status = job.Failed
		return exitFailed
	}
	record.Status = job.Passed
	return nil
}

func (a *app) isLive(cmd *cli.Command) bool {
	mode := cmd.String("progress")
	return mode == "tty" && a.guard == nil || mode != "plain" && mode != "quiet" && a.screen.IsTerminal()
}

func (a *app) progress(cmd *cli.Command, jobs []*pipeline.Job) report.Progress {
	names := make([]string, len(jobs))
	for i, j := range jobs {
		names[i] = j.Name
	}
	switch {
	case cmd.String("progress") == "quiet":
		return a.screen.Quiet()
	case a.isLive(cmd):
		return a.screen.Live(names)
	case a.outer != nil && a.outer.System.Folds() && cmd.String("progress") != "plain" && !opensShell(cmd):
		return a.screen.Folded(names, a.outer.Fold)
	}
	return a.screen.Plain(names)
}
