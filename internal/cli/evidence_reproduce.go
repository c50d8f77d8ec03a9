package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/local"
)

// shownDifferences is how many of a job's differences are printed without --json.
const shownDifferences = 20

func (a *app) reproduceCommand() *cli.Command {
	return &cli.Command{
		Name:      "reproduce",
		Usage:     "Build a run's artifacts and images again, and compare them with its evidence",
		ArgsUsage: "[JOB...]",
		Description: "Call it in a clone that has the run's commit. It reuses nothing, starts with empty caches, " +
			"and leaves\n" +
			"out what may have side effects. Without --evidence or --run, it takes this folder's last signed run.\n\n" +
			"Example: ingot reproduce --evidence evidence --key ci.pub --sign-key second.key",
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "evidence", Usage: "rebuild the run of the bundle in `DIR`"},
			&cli.StringFlag{Name: "run", Usage: "rebuild this home's run whose id contains `ID`"},
			keyFlag(),
			&cli.StringFlag{Name: "sign-key", Usage: "sign a match with the key in `FILE`, and add that to the bundle"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write what was rebuilt to `DIR`/JOB"},
			&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
			offlineFlag(),
		}, secretFlags(), executionFlags()),
		Action: a.reproduce,
	}
}

type reproducedJSON struct {
	Version int `json:"version"`
	local.Comparison
}

func (a *app) reproduce(ctx context.Context, cmd *cli.Command) error {
	options, err := runOptions(cmd)
	if err != nil {
		return err
	}
	// This command reads the folder of --evidence, which other commands write.
	options.Evidence = ""
	display := a.display(cmd)
	run, err := local.Open(options, display)
	if err != nil {
		return err
	}
	defer run.Close()

	rebuild, err := local.NewRebuild(run, local.RebuildOptions{
		Bundle: optionalFlag(cmd, "evidence"),
		RunID:  optionalFlag(cmd, "run"),
		Keys:   cmd.StringSlice("key"),
	})
	if refused, ok := errors.AsType[*local.RefusedError](err); ok {
		a.screen.Check(false, "%v", refused)
		return exitFailed
	}
	if err != nil {
		return err
	}

	if rebuild.Possible {
		if err := run.Prepare(ctx); err != nil {
			return err
		}
		// A job that fails shows as a difference.
		if err := display.execute(ctx, run); err != nil && !errors.Is(err, local.ErrFailed) {
			return err
		}
	}
	comparison, err := rebuild.Compare()
	if err != nil {
		return err
	}

	if cmd.Bool("json") {
		document := reproducedJSON{Version: jsonVersion, Comparison: comparison}
		return exitUnless(comparison.Reproduced, report.PrintJSON(a.stdout, document))
	}
	printComparison(screen.New(a.stdout), comparison)
	return exitUnless(comparison.Reproduced, nil)
}

func printComparison(out screen.Screen, comparison local.Comparison) {
	firstDiffering := ""
	for _, compared := range comparison.Jobs {
		printJobComparison(out, compared)
		if firstDiffering == "" && len(compared.Differences) > 0 {
			firstDiffering = compared.Name
		}
	}

	switch {
	case firstDiffering != "":
		out.Item("Not reproduced:", "the first job that differs is %s", firstDiffering)
	case !comparison.Reproduced:
		out.Item("Not reproduced:", "`reuse: true` declares that a job or step has no side effects")
	case comparison.Statement != "":
		out.Item("Reproduced:", "run %s; the signed match is %s", comparison.Run, comparison.Statement)
	default:
		out.Item("Reproduced:", "run %s", comparison.Run)
	}
}

func printJobComparison(out screen.Screen, compared local.JobComparison) {
	name := compared.Name
	switch {
	case !compared.Rebuilt:
		out.Item(out.WarningMark(), "%s is not rebuilt: %s", name, compared.Reason)
	case compared.Matches && len(compared.Assumed) > 0:
		out.Item(out.WarningMark(), "%s is the same given the recorded outputs of %s, which no policy counts",
			name, strings.Join(compared.Assumed, ", "))
	case compared.Matches:
		out.Check(true, "%s is the same, bit for bit", name)
	case compared.Reason != "":
		out.Check(false, "%s differs, and %s", name, compared.Reason)
	default:
		out.Check(false, "%s differs", name)
	}

	for i, difference := range compared.Differences {
		if i == shownDifferences {
			out.Item("   ", "and %d more; --json lists all", len(compared.Differences)-shownDifferences)
			break
		}
		out.Item("   ", "%s", strings.TrimSpace(difference.Path+" "+difference.How))
	}
}
