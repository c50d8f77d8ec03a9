package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/history"
	"github.com/ingot-ci/ingot/internal/report"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) runCommand() *cli.Command {
	return &cli.Command{
		Name:        "run",
		Usage:       "Run jobs and the jobs that they need",
		ArgsUsage:   "[JOB...]",
		Description: "Without a name, it runs every job that is not manual and has no environment.\n\nExample: ingot run test -o out",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write artifacts, reports and images to `DIR`/JOB"},
			&cli.StringFlag{Name: "evidence", Usage: "write the signed statements to `DIR`, as a bundle for verify and admit"},
			&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
			&cli.BoolFlag{Name: "push", Usage: "push the images that the pipeline wants pushed"},
			&cli.BoolFlag{Name: "debug", Usage: "open a shell in each step that fails"},
			&cli.BoolFlag{Name: "watch", Usage: "after each edit, run again what it affects"},
			&cli.StringFlag{Name: "trace", Usage: "write a timeline for Perfetto to `FILE`"},
		}, workFlags()...),
		Action: a.run,
	}
}

// run is also the action of `shell`.
func (a *app) run(ctx context.Context, cmd *cli.Command) error {
	if cmd.Bool("watch") {
		return a.watch(ctx, cmd)
	}
	w, err := openWork(cmd)
	if err != nil {
		return err
	}
	defer w.close()
	if err := a.prepare(ctx, w); err != nil {
		return err
	}
	return a.execute(ctx, w)
}

// execute runs prepared work, and reports on it.
func (a *app) execute(ctx context.Context, w *work) error {
	if err := cmp.Or(w.out.open(w.here.Root), w.evidence.open(w.here.Root)); err != nil {
		return err
	}
	var timeline *os.File
	if name := w.cmd.String("trace"); name != "" {
		var err error
		if timeline, err = os.Create(name); err != nil {
			return fault.Mistake(fmt.Errorf("cannot write the trace: %w", err), "")
		}
		defer timeline.Close()
	}
	runs := w.state.history(w.here)
	record := history.Record{ID: w.state.id, Status: history.Running, Started: w.began}
	if err := runs.Save(record); err != nil {
		return err
	}

	trace, began := report.NewTrace(w.began), false
	observe := func(event job.Event) {
		_, ended := event.(job.Ended)
		if began = began || ended; timeline != nil {
			trace.Handle(event)
		}
	}
	outcomes, err := a.attempts(ctx, w, observe)
	record.Jobs, w.outcomes = outcomes, outcomes
	if err = judge(ctx, &record, err); began && w.options.Attestor != nil {
		// A run that passed must not seem to have its evidence.
		if unsigned := w.conclude(ctx, record); unsigned != nil && record.Status != job.Lost {
			err = judge(ctx, &record, unsigned)
		}
	}
	record.Duration = time.Since(record.Started)
	err = cmp.Or(err, runs.Save(record))
	if timeline != nil {
		err = cmp.Or(errors.Join(trace.Write(timeline, record.ID, record.Status), timeline.Close()), err)
	}
	summary := report.Summary{Record: record, Plan: w.options.Plan, Blobs: w.state.blobs, ListJobs: !a.isLive(w.cmd)}
	if errors.Is(context.Cause(ctx), errEdited) {
		return err
	}
	if began {
		a.screen.Summary(summary)
	}
	if w.cmd.Bool("json") && w.original == nil {
		err = cmp.Or(report.WriteJSON(a.stdout, summary), err)
	}
	return err
}

// judge sets a run's status, and returns the error that its command ends with.
func judge(ctx context.Context, record *history.Record, err error) error {
	switch {
	case ctx.Err() != nil:
		record.Status = job.Canceled
		return exitInterrupted
	case err != nil:
		err = explainFullDisk(err)
		record.Status, record.Error = job.Lost, err.Error()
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
	return mode == "tty" || mode != "plain" && mode != "quiet" && a.screen.IsTerminal()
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
	}
	return a.screen.Plain(names)
}
