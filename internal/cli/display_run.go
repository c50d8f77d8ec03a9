package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/progress"
	"github.com/ingot-ci/ingot/internal/cli/terminal"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system/userfile"
	"github.com/ingot-ci/ingot/job"
)

// runDisplay shows one run from its first event to its summary, whether it runs here or on a server.
type runDisplay struct {
	*display
	blobs *cas.Store
	// source is nil for a run whose files are not known here.
	source *source.Tree
	// trace is nil without --trace.
	trace *progress.Trace
	// anyEnded is true once a job has ended. Until then, there is nothing to summarize.
	anyEnded bool
}

// fetchReports brings the reports of the named job into the store.
type fetchReports func(ctx context.Context, name string, reports *job.Bundle) error

// forRun returns the display of a run whose source has been listed. It is called before the run starts, so that a trace
// file that cannot be written is reported at once.
func (d *display) forRun(run *local.Run) (*runDisplay, error) {
	shown := &runDisplay{display: d, blobs: run.State.Blobs, source: run.Source}
	name := d.cmd.String("trace")
	if name == "" {
		return shown, nil
	}
	if err := userfile.CheckReplaceable(name); err != nil {
		return nil, userfile.AsMistake(fault.Writing(name, fmt.Errorf("cannot write the trace: %w", err)), "")
	}
	shown.trace = progress.NewTrace(run.Began)
	return shown, nil
}

// execute executes a prepared run on this machine, and shows it.
func (d *display) execute(ctx context.Context, run *local.Run) error {
	d.process.hasJobs.Store(true)
	if err := run.Begin(ctx); err != nil {
		return err
	}
	shown, err := d.forRun(run)
	if err != nil {
		return err
	}

	record, err := run.Execute(ctx, d.process.aborted, func() local.Progress { return shown.startAttempt(ctx, run) })
	if record == nil {
		return err
	}
	return shown.finish(ctx, *record, run.Loaded.Parsed, run.FetchReports, err)
}

// startAttempt starts to show an attempt at a run on this machine.
func (d *runDisplay) startAttempt(ctx context.Context, run *local.Run) local.Progress {
	view := d.startProgress(run.Jobs)
	attempt := local.Progress{Close: view.Close}
	attempt.Events = func(event job.Event) {
		d.observe(event)
		// When an edit cancels this run, its unfinished jobs are not shown as ended. The next run of the watch takes
		// them over or restarts them, and shows their outcomes.
		if _, ended := event.(job.Ended); !ended || !isEdited(ctx) {
			view.Handle(event)
		}
	}

	if run.Options.Shell {
		attempt.Terminal = terminal.New(d.stdin, d.stdout, view.Pause)
	} else if d.cmd.Bool("debug") {
		// The standard output is for the run's result.
		attempt.Terminal = terminal.New(d.stdin, d.screen, view.Pause)
	}
	return attempt
}

func isEdited(ctx context.Context) bool { return errors.Is(context.Cause(ctx), local.ErrEdited) }

// observe gets each event of the run.
func (d *runDisplay) observe(event job.Event) {
	if _, ended := event.(job.Ended); ended {
		d.anyEnded = true
	}
	if d.trace != nil {
		d.trace.Handle(event)
	}
}

// finish writes the trace and prints the summary of a run that has ended with the error runErr. It returns the
// command's final error, which is the error of writing the output, or else runErr.
func (d *runDisplay) finish(
	ctx context.Context,
	record history.Record,
	parsed report.Pipeline,
	fetch fetchReports,
	runErr error,
) error {
	traceErr := d.writeTrace(record)
	if isEdited(ctx) {
		return cmp.Or(traceErr, runErr)
	}

	summary := report.Summary{Record: record, Pipeline: parsed, Blobs: d.blobs, ListJobs: !d.isLive()}
	if d.anyEnded {
		d.tellOuter(ctx, summary, fetch)
		report.PrintSummary(d.screen, summary)
	}
	// The result of `reproduce` is its comparison, and not its run.
	var printErr error
	if d.cmd.Bool("json") && d.cmd.Name != "reproduce" {
		printErr = report.WriteJSON(d.stdout, summary)
	}
	return cmp.Or(printErr, traceErr, runErr)
}

func (d *runDisplay) writeTrace(record history.Record) error {
	if d.trace == nil {
		return nil
	}
	var timeline bytes.Buffer
	if err := d.trace.Write(&timeline, record.ID, record.Status); err != nil {
		return err
	}
	return userfile.Replace(d.cmd.String("trace"), timeline.Bytes(), 0o666)
}
