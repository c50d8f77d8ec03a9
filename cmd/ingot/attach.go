package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/report"
)

// This file has the commands for a run that a server has accepted.

func (a *app) attachCommand() *cli.Command {
	return &cli.Command{
		Name: "attach", Usage: "Show a server's run from its start, and exit as it does", ArgsUsage: "RUN",
		Description: "Ctrl-C leaves the run going.\n\nExample: ingot attach 20260102-150405-000abcde -o out",
		Flags:       slices.Concat(resultFlags(), []cli.Flag{progressFlag()}, serverFlags()), Action: a.attach,
	}
}

func (a *app) rerunCommand() *cli.Command {
	return &cli.Command{
		Name: "rerun", Usage: "Run again the jobs of a server's run that did not pass, and those that follow them", ArgsUsage: "RUN",
		Description: "The new run has the same files, vars and images.\n\nExample: ingot rerun 20260102-150405-000abcde",
		Flags:       slices.Concat(resultFlags(), []cli.Flag{progressFlag()}, serverFlags()), Action: a.attach,
	}
}

func (a *app) cancelCommand() *cli.Command {
	return &cli.Command{
		Name: "cancel", Usage: "Stop a server's run", ArgsUsage: "RUN", Description: "Example: ingot cancel 20260102-150405-000abcde", Flags: serverFlags(),
		Action: calling(1, api.Cancel, func(cmd *cli.Command) (api.RunRef, error) { return api.RunRef{Run: cmd.Args().First()}, nil }),
	}
}

// attach is also the action of `rerun`.
func (a *app) attach(ctx context.Context, cmd *cli.Command) error {
	if err := cmp.Or(wantArgs(cmd, 1, 1), checkProgress(cmd)); err != nil {
		return err
	}
	w, err := openWork(cmd)
	if err != nil {
		return err
	}
	defer w.close()
	// Outside a project, the run is only shown.
	w.here, _ = findProject(cmd)
	w.out, w.evidence = newOutput("-o", cmd.String("output")), newOutput("--evidence", cmd.String("evidence"))
	id, isNew := cmd.Args().First(), cmd.Name == "rerun"
	if err := w.connect(ctx); err != nil {
		return err
	} else if err := cmp.Or(w.recall(ctx, id), w.openOutputs()); err != nil {
		return err
	}
	if isNew {
		accepted, err := api.Rerun.Insist(ctx, w.server.Client, briefly, api.RerunRequest{RunRef: api.RunRef{Run: id}, Nonce: rand.Text()})
		if id = accepted.Run; err != nil {
			return w.server.Explain(err)
		}
	}
	return a.follow(ctx, w, id, isNew)
}

func (a *app) serverRuns(ctx context.Context, cmd *cli.Command) error {
	list, err := ask(ctx, cmd, api.ListRuns, api.RunFilter{ProjectRef: api.ProjectRef{Project: cmd.String("project")}})
	if err != nil {
		return err
	}
	runs := list.Items[:min(len(list.Items), cmd.Int("limit"))]
	return printList(a, cmd, "runs", runs, "RUN\tPROJECT\tSTATUS\tSTARTED\tTOOK\tBY", func(run api.Run) string {
		took := "-"
		if !run.Finished.IsZero() {
			took = report.Duration(run.Finished.Sub(run.Started))
		}
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s", run.ID, run.Project, run.Status, humanize.Time(run.Started), took, run.Submitter)
	})
}
