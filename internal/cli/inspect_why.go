package cli

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/local"
)

func (a *app) whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "Say why a job last ran",
		ArgsUsage: "[JOB]",
		Description: "It names what had changed since the nearest earlier result. Without a name, " +
			"it covers all jobs\n" +
			"of the last run. `ingot plan` says the same of the next run.\n\nExample: ingot why test",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "run", Usage: "use the newest run whose id contains `ID`"},
			&cli.BoolFlag{Name: "json", Usage: "print the answer as JSON"},
		},
		Action: a.why,
	}
}

func (a *app) why(_ context.Context, cmd *cli.Command) error {
	_, query, err := openJobQuery(cmd)
	if err != nil {
		return err
	}
	runID, outcomes, err := query.LastExplained()
	if err != nil {
		return err
	}
	executions, err := local.Executions(query.Runs, runID, outcomes)
	if err != nil {
		return err
	}

	explanations := make([]report.Explanation, len(outcomes))
	for i, outcome := range outcomes {
		explanations[i] = report.Explanation{Run: runID, Outcome: outcome, Executed: executions[outcome.Name]}
	}
	if cmd.Bool("json") {
		return report.WriteExplanations(a.stdout, explanations)
	}
	out := screen.New(a.stdout)
	for _, explanation := range explanations {
		report.PrintExplanation(out, explanation)
	}
	return nil
}
