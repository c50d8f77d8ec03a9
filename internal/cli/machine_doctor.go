package cli

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/doctor"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/job"
)

func (a *app) doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "Find what is wrong with this machine, and name the fix",
		Description: "It contacts only the proxies, server, mirrors and shared cache that your settings name, " +
			"and exits with 3\n" +
			"if pipelines cannot run.\n\nExample: ingot doctor",
		Action: withHome(a.doctor),
	}
}

func (a *app) doctor(ctx context.Context, _ *cli.Command, own home.Home) error {
	out := screen.New(a.stdout)
	canRun := true
	for finding := range doctor.Examine(ctx, own) {
		mark := out.Mark(job.Passed)
		text := finding.Detail
		if finding.Problem != nil {
			mark = out.WarningMark()
			text = finding.Problem.Error()
			if !finding.Minor {
				mark = out.Mark(job.Failed)
				canRun = false
			}
		}

		out.Hang(fmt.Sprintf("%s %-9s ", mark, finding.Subject), text)
		if fix := fault.Fix(finding.Problem); fix != "" {
			out.Hang("  ", "fix: "+fix)
		}
	}
	if !canRun {
		return exitInfrastructure
	}
	return nil
}
