package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/standalone"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
)

// graphFormat is a flag whose value may be left out.
type graphFormat string

var graphFormats = []string{"text", "mermaid", "dot"}

func (g *graphFormat) IsBoolFlag() bool { return true }
func (g *graphFormat) String() string   { return string(*g) }
func (g *graphFormat) Get() any         { return string(*g) }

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
	out := report.NewScreen(a.stdout)
	if chosen := slices.DeleteFunc([]string{"json", "graph", "llb"}, func(flag string) bool { return !cmd.IsSet(flag) }); len(chosen) > 1 {
		return usageError(cmd, fmt.Errorf("--%s and --%s cannot both have the output", chosen[0], chosen[1]))
	} else if cmd.Bool("llb") && out.IsTerminal() {
		return fault.Mistake(errors.New("LLB is binary, and standard output is a terminal"),
			"try `ingot plan --llb | buildctl debug dump-llb`")
	}
	w, err := openWork(cmd)
	if err != nil {
		return err
	}
	defer w.close()
	// `--graph dot` reaches here as a job's name. A job called that needs --graph=FORMAT.
	if i := slices.IndexFunc(w.names, func(name string) bool { return slices.Contains(graphFormats, name) }); i >= 0 &&
		graph == "text" {
		graph = graphFormat(w.names[i])
		w.names = slices.Delete(w.names, i, i+1)
	}
	w.dry = true
	if err := a.prepare(ctx, w); err != nil {
		return err
	}
	w.listen(a.screen.Quiet().Handle)
	if cmd.Bool("llb") {
		return standalone.WriteLLB(ctx, w.options, a.stdout)
	}
	outlook := report.Outlook{Jobs: w.jobs}
	outlook.Forecasts, err = standalone.Predict(ctx, w.options)
	switch {
	case err != nil:
		return err
	case cmd.Bool("json"):
		return outlook.WriteJSON(a.stdout)
	case graph == "mermaid":
		return outlook.WriteMermaid(a.stdout)
	case graph == "dot":
		return outlook.WriteDOT(a.stdout)
	case graph == "text":
		out.Graph(outlook)
	default:
		out.Outlook(outlook)
	}
	return nil
}
