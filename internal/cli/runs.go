package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

func (a *app) runsCommand() *cli.Command {
	return &cli.Command{
		Name:        "runs",
		Usage:       "List this folder's runs, or a server's, newest first",
		Description: "Example: ingot runs -n 5",
		Flags: append([]cli.Flag{
			&cli.IntFlag{Name: "limit", Aliases: []string{"n"}, Value: 20, Usage: "list at most `N` runs"},
			jsonListFlag(), projectFlag(),
		}, serverFlags()...),
		Action: a.runs,
	}
}

func (a *app) runs(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	if cmd.Int("limit") < 1 {
		return usageError(cmd, errors.New("--limit must be 1 or more"))
	}
	if cmd.String("server") != "" {
		return a.serverRuns(ctx, cmd)
	}
	p, err := findProject(cmd)
	if err != nil {
		return err
	}
	s, err := openUnleased()
	if err != nil {
		return err
	}
	var records []history.Record
	for record, err := range s.history(p).Records("") {
		if err != nil {
			return err
		}
		records = append(records, record)
		if len(records) == cmd.Int("limit") {
			break
		}
	}
	if cmd.Bool("json") {
		return report.PrintJSON(a.stdout, describeRuns(records))
	}
	if len(records) == 0 {
		_, err := fmt.Fprintln(a.screen, "there are no runs in this folder yet; start one with `ingot run`")
		return err
	}
	table := newTable(a.stdout)
	_, _ = fmt.Fprintln(table, "RUN\tSTATUS\tSTARTED\tTOOK\tJOBS")
	for _, record := range records {
		took := report.Duration(record.Duration)
		if record.Duration == 0 {
			took = "-"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", record.ID, record.Status, humanize.Time(record.Started), took,
			cmp.Or(report.Tally(record.Jobs), "-"))
	}
	return table.Flush()
}

type runsJSON struct {
	Version int           `json:"version"`
	Runs    []runListJSON `json:"runs"`
}

type runListJSON struct {
	Run        string        `json:"run"`
	Status     job.Status    `json:"status"`
	Started    time.Time     `json:"started"`
	DurationMS int64         `json:"duration_ms"`
	Error      string        `json:"error,omitempty"`
	Jobs       []jobListJSON `json:"jobs"`
}

type jobListJSON struct {
	Name   string     `json:"name"`
	Status job.Status `json:"status"`
	Cached bool       `json:"cached"`
	Key    job.Key    `json:"key"`
}

func describeRuns(records []history.Record) runsJSON {
	document := runsJSON{Version: 1, Runs: []runListJSON{}}
	for _, record := range records {
		jobs := []jobListJSON{}
		for _, outcome := range record.Jobs {
			jobs = append(jobs, jobListJSON{outcome.Name, outcome.Status, outcome.Cached, outcome.Result.Key})
		}
		document.Runs = append(document.Runs,
			runListJSON{record.ID, record.Status, record.Started, record.Duration.Milliseconds(), record.Error, jobs})
	}
	return document
}

func (a *app) serverRuns(ctx context.Context, cmd *cli.Command) error {
	runs := []api.Run{}
	waiting := []string{}
	for filter := (api.RunFilter{ProjectRef: projectOf(cmd)}); len(runs) < cmd.Int("limit"); filter.Before = runs[len(runs)-1].ID {
		filter.Limit = cmd.Int("limit") - len(runs)
		page, err := ask(ctx, cmd, api.ListRuns, filter)
		if err != nil {
			return err
		} else if len(page.Items) == 0 {
			break
		}
		runs = append(runs, page.Items...)
		waiting = append(waiting, page.Waiting...)
	}
	return printList(a, cmd, "runs", runs, "RUN\tPROJECT\tSTATUS\tSTARTED\tTOOK\tOF\tBY", func(run api.Run) string {
		took := "-"
		if !run.Finished.IsZero() {
			took = report.Duration(run.Finished.Sub(run.Started))
		}
		if run.Held {
			run.Status = "held"
		} else if slices.Contains(waiting, run.ID) {
			run.Status = api.Waiting
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s\t%s", run.ID, run.Project, run.Status, humanize.Time(run.Started),
			took, describeRelease(run.Purpose, run.Commit), run.Submitter)
	})
}
