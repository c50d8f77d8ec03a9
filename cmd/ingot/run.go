package main

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/history"
	"github.com/ingot-ci/ingot/internal/report"
	"github.com/ingot-ci/ingot/internal/terminal"
	"github.com/ingot-ci/ingot/job"
)

func (a *app) runCommand() *cli.Command {
	return &cli.Command{
		Name:        "run",
		Usage:       "Run jobs and the jobs that they need",
		ArgsUsage:   "[JOB...]",
		Description: "Without a name, it runs every job that is not manual and has no environment.\n\nExample: ingot run test -o out",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write artifacts, reports and images to `DIR`/JOB"},
			&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
			&cli.BoolFlag{Name: "push", Usage: "push the images that the pipeline wants pushed"},
			&cli.BoolFlag{Name: "debug", Usage: "open a shell in each step that fails"},
		}, workFlags()...),
		Action: a.run,
	}
}

// run is also the action of `shell`.
func (a *app) run(ctx context.Context, cmd *cli.Command) error {
	s, err := openState()
	if err != nil {
		return err
	}
	defer s.close()
	w := &work{cmd: cmd, state: s}
	defer w.close()
	if err := a.plan(ctx, w); err != nil {
		return err
	}
	if err := w.out.open(w.here.Root); err != nil {
		return err
	}

	runs := s.history(w.here)
	record := history.Record{ID: s.id, Status: history.Running, Started: time.Now()}
	if err := runs.Save(record); err != nil {
		return err
	}
	progress, isLive := a.progress(cmd.String("progress"), w.options)
	began := false
	w.options.Events = func(event job.Event) {
		_, ended := event.(job.Ended)
		began = began || ended
		progress.Handle(event)
	}
	if w.options.Shell != "" {
		w.options.Terminal = terminal.New(a.stdin, a.stdout, progress.Pause)
	} else if cmd.Bool("debug") {
		// Standard output is for the result.
		w.options.Terminal = terminal.New(a.stdin, a.screen, progress.Pause)
	}
	outcomes, err := engine.Run(ctx, w.options)
	progress.Close()
	if ctx.Err() == nil {
		err = cmp.Or(err, w.out.deliver(ctx, s.blobs, outcomes))
	}

	record.Jobs, record.Duration = outcomes, time.Since(record.Started)
	err = judge(ctx, &record, err)
	err = cmp.Or(err, runs.Save(record))
	summary := report.Summary{Record: record, Plan: w.options.Plan, Blobs: s.blobs, ListJobs: !isLive}
	if began {
		a.screen.Summary(summary)
	}
	if cmd.Bool("json") {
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

func (a *app) progress(mode string, options engine.Options) (progress report.Progress, isLive bool) {
	names := make([]string, len(options.Jobs))
	for i, j := range options.Jobs {
		names[i] = j.Name
	}
	switch {
	case mode == "quiet":
		return a.screen.Quiet(), false
	case mode == "tty" || mode != "plain" && a.screen.IsTerminal():
		return a.screen.Live(names), true
	}
	return a.screen.Plain(names), false
}
