package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report/forecast"
	"github.com/ingot-ci/ingot/internal/cli/report/progress"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local"
)

// graphFormat is the value of --graph. The flag may be given without one, which means text.
type graphFormat string

var graphFormats = []string{"text", "mermaid", "dot"}

// IsBoolFlag lets the flag be given without a value. The library then sets it to "true".
func (g *graphFormat) IsBoolFlag() bool { return true }

func (g *graphFormat) String() string { return string(*g) }

func (g *graphFormat) Get() any { return string(*g) }

func (g *graphFormat) Set(value string) error {
	if value == "true" {
		value = graphFormats[0]
	}
	*g = graphFormat(value)
	if !slices.Contains(graphFormats, value) {
		return fmt.Errorf("choose from %q", graphFormats)
	}
	return nil
}

func (a *app) planCommand() *cli.Command {
	graph := new(graphFormat)
	return &cli.Command{
		Name:      "plan",
		Usage:     "Say which jobs would run, and why",
		ArgsUsage: "[JOB...]",
		Description: "Each job is cached, will run, is skipped, or depends on what another job yields.\n" +
			"It starts no daemon, and needs no secrets.\n\nExample: ingot plan --graph",
		Flags: append([]cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print the plan as JSON"},
			&cli.GenericFlag{
				Name:  "graph",
				Value: graph,
				Usage: "draw the jobs as text, or with --graph=`FORMAT` as mermaid or dot",
			},
			&cli.BoolFlag{Name: "llb", Usage: "print the steps as a BuildKit definition, for buildctl debug dump-llb"},
		}, selectionFlags()...),
		Action: func(ctx context.Context, cmd *cli.Command) error { return a.plan(ctx, cmd, *graph) },
	}
}

func (a *app) plan(ctx context.Context, cmd *cli.Command, graph graphFormat) error {
	if err := a.checkPlanOutput(cmd); err != nil {
		return err
	}
	options, err := runOptions(cmd)
	if err != nil {
		return err
	}
	// The format in `--graph dot` arrives as a job's name. A job that has such a name needs --graph=FORMAT.
	i := slices.IndexFunc(options.Jobs, func(name string) bool { return slices.Contains(graphFormats, name) })
	if i >= 0 && graph == "text" {
		graph = graphFormat(options.Jobs[i])
		options.Jobs = slices.Delete(options.Jobs, i, i+1)
	}

	display := a.display(cmd)
	display.keepsReports = true
	run, err := local.Open(options, display)
	if err != nil {
		return err
	}
	defer run.Close()

	events := progress.Quiet(a.screen).Handle
	if cmd.Bool("llb") {
		return run.WriteLLB(ctx, events, a.stdout)
	}
	forecasts, err := run.Forecast(ctx, events)
	if err != nil {
		return err
	}
	return a.printPlan(cmd, graph, forecast.Run{Jobs: run.Jobs, Forecasts: forecasts})
}

// checkPlanOutput checks that the flags ask for one form of output, and that it can be printed.
func (a *app) checkPlanOutput(cmd *cli.Command) error {
	chosen := slices.DeleteFunc([]string{"json", "graph", "llb"}, func(flag string) bool { return !cmd.IsSet(flag) })
	if len(chosen) > 1 {
		return usageError(cmd, fmt.Errorf("--%s and --%s cannot both have the output", chosen[0], chosen[1]))
	}
	if cmd.Bool("llb") && screen.New(a.stdout).IsTerminal() {
		return fault.Mistake(errors.New("LLB is binary, and standard output is a terminal"),
			"try `ingot plan --llb | buildctl debug dump-llb`")
	}
	return nil
}

func (a *app) printPlan(cmd *cli.Command, graph graphFormat, predicted forecast.Run) error {
	switch {
	case cmd.Bool("json"):
		return predicted.WriteJSON(a.stdout)
	case graph == "mermaid":
		return predicted.WriteMermaid(a.stdout)
	case graph == "dot":
		return predicted.WriteDOT(a.stdout)
	case graph == "text":
		predicted.PrintGraph(screen.New(a.stdout))
	default:
		predicted.PrintList(screen.New(a.stdout))
	}
	return nil
}
