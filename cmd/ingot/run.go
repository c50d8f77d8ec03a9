package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/history"
	"github.com/ingot-ci/ingot/internal/report"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/job"
)

var progressModes = []string{"auto", "tty", "plain", "quiet"}

func (a *app) runCommand() *cli.Command {
	return &cli.Command{
		Name:        "run",
		Usage:       "Run jobs and the jobs that they need",
		ArgsUsage:   "[JOB...]",
		Description: "Without a name, it runs every job.\n\nExample: ingot run test -o out",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write artifacts and reports to `DIR`/JOB/PATH"},
			&cli.StringSliceFlag{Name: "secret", Usage: "take the secret `NAME` from the variable of that name"},
			&cli.StringSliceFlag{Name: "secret-file", Usage: "take secrets from the NAME=VALUE lines of `FILE`"},
			&cli.BoolFlag{Name: "no-cache", Usage: "execute every step afresh; cache mounts stay warm"},
			&cli.BoolFlag{Name: "locked", Usage: "refuse an image that the lock does not pin", Sources: cli.EnvVars("INGOT_LOCKED")},
			&cli.BoolFlag{Name: "offline", Usage: "ask no registry, and use the images that are here", Sources: cli.EnvVars("INGOT_OFFLINE")},
			&cli.StringFlag{Name: "platform", Usage: "run jobs that name no platform on `OS/ARCH`", Sources: cli.EnvVars("INGOT_PLATFORM")},
			&cli.IntFlag{Name: "parallel", Aliases: []string{"j"}, HideDefault: true, Usage: "run at most `N` jobs at a time"},
			&cli.StringFlag{Name: "progress", Value: "auto", Usage: "show progress as `MODE`: auto, tty, plain or quiet", Sources: cli.EnvVars("INGOT_PROGRESS")},
			&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
		},
		Action: a.run,
	}
}

func (a *app) run(ctx context.Context, cmd *cli.Command) error {
	options := engine.Options{NoCache: cmd.Bool("no-cache")}
	if err := readRunFlags(cmd, &options); err != nil {
		return usageError(cmd, err)
	}
	l, err := loadProject(cmd)
	if err != nil {
		return err
	}
	s, err := openState()
	if err != nil {
		return err
	}
	defer s.close()
	out := &output{}
	if dir := cmd.String("output"); dir != "" {
		out.dir = resolve(dir)
	}
	if err := a.selectWork(ctx, cmd, l, source.Options{Root: l.Root, Omit: []string{resolve(s.home.Dir)}, Outputs: out.folders(l.plan)}, &options); err != nil {
		return err
	}
	if options.Images, err = s.images(cmd.Bool("offline")); err != nil {
		return err
	}
	if err := out.open(); err != nil {
		return err
	}
	defer out.close()

	options.ID, options.Home, options.Blobs, options.Config, options.Lock = s.id, s.home, s.blobs, s.config, l.lock
	options.Config.Parallel = cmp.Or(cmd.Int("parallel"), s.config.Parallel)
	options.Namespace = cache.Namespace{Project: l.plan.Name, Scope: cache.Local}
	if l.plan.Name == "" {
		options.Namespace.Project = source.DefaultProject(ctx, l.Root)
	}
	return a.execute(ctx, cmd, l, s.history(l.Project), out, options)
}

func readRunFlags(cmd *cli.Command, options *engine.Options) (err error) {
	if mode := cmd.String("progress"); mode != "" && !slices.Contains(progressModes, mode) {
		return fmt.Errorf("--progress cannot be %q; choose from auto, tty, plain, quiet", mode)
	}
	if cmd.IsSet("parallel") && cmd.Int("parallel") < 1 {
		return errors.New("--parallel must be 1 or more")
	}
	if platform := cmd.String("platform"); platform != "" {
		options.Platform, err = images.ParsePlatform(platform)
	}
	return err
}

// selectWork fills in the jobs, their secrets and their source. It reports at
// once all that keeps them from running.
func (a *app) selectWork(ctx context.Context, cmd *cli.Command, l *loaded, files source.Options, options *engine.Options) error {
	jobs, selectErr := l.plan.Select(cmd.Args().Slice())
	given, secretErr := readSecrets(cmd)
	if secretErr == nil {
		options.Secrets = given.values
		l.problems = append(l.problems, given.missing(jobs)...)
	}
	if cmd.Bool("locked") && l.lockErr == nil {
		l.problems = append(l.problems, l.Unpinned(jobs, l.lock)...)
	}
	files.Omit = append(files.Omit, given.files...)
	tree, sourceErr := source.List(ctx, files)
	if sourceErr == nil {
		l.problems = append(l.problems, engine.CheckInputs(jobs, tree)...)
	}
	options.Jobs, options.Source = jobs, tree
	if selectErr != nil {
		selectErr = fault.Mistake(selectErr, "")
	}
	return cmp.Or(a.reportProblems(l), selectErr, secretErr, sourceErr)
}

// execute runs the jobs, records the run, and shows how it ended.
func (a *app) execute(ctx context.Context, cmd *cli.Command, l *loaded, runs history.History, out *output, options engine.Options) error {
	record := history.Record{ID: options.ID, Status: history.Running, Started: time.Now()}
	if err := runs.Save(record); err != nil {
		return err
	}
	progress, isLive := a.progress(cmd.String("progress"), options)
	began := false
	options.Events = func(event job.Event) {
		_, ended := event.(job.Ended)
		began = began || ended
		progress.Handle(event)
	}
	outcomes, err := engine.Run(ctx, options)
	progress.Close()
	if ctx.Err() == nil {
		err = cmp.Or(err, out.deliver(ctx, options.Blobs, outcomes))
	}

	record.Jobs, record.Duration, record.Status = outcomes, time.Since(record.Started), job.Passed
	switch {
	case ctx.Err() != nil:
		record.Status, err = job.Canceled, exitInterrupted
	case err != nil:
		err = explainFullDisk(err)
		record.Status, record.Error = job.Lost, err.Error()
	case slices.ContainsFunc(outcomes, func(o job.Outcome) bool { return o.Status == job.Failed }):
		record.Status, err = job.Failed, exitFailed
	}
	err = cmp.Or(err, runs.Save(record))

	summary := report.Summary{Record: record, Plan: l.plan, Blobs: options.Blobs, ListJobs: !isLive}
	if began {
		a.screen.Summary(summary)
	}
	if cmd.Bool("json") {
		err = cmp.Or(report.WriteJSON(a.stdout, summary), err)
	}
	return err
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
