package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// exitCode as an error ends a command that has already said why.
type exitCode int

const (
	exitFailed         exitCode = 1
	exitMistake        exitCode = 2
	exitInfrastructure exitCode = 3
	exitInterrupted    exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// app is what all commands share. Results go to stdout, and all else to screen.
type app struct {
	stdin  *os.File
	stdout io.Writer
	screen report.Screen
	// guard is nil outside another CI, and outer also outside that system's checkout.
	guard *outer.Guard
	outer *report.Outer
}

func run(ctx context.Context, args []string, stdin *os.File, stdout, stderr io.Writer) int {
	results := &resultWriter{Writer: stdout}
	if !report.NewScreen(stdout).IsTerminal() {
		stdout = results
	}
	a := &app{stdin: stdin, stdout: stdout, screen: report.NewScreen(stderr)}
	root := a.root()
	defer a.guardOutput(root)()
	err := root.Run(ctx, args)
	if err == nil {
		err = results.fullDisk()
	}
	return int(a.conclude(ctx, err))
}

func (a *app) root() *cli.Command {
	root := &cli.Command{
		Name:        "ingot",
		Usage:       "run CI pipelines the same way everywhere",
		Description: "Each command has its own --help.\n\nExample: ingot init\ningot run",
		Writer:      a.stdout,
		ErrWriter:   a.screen,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "directory", Aliases: []string{"C"}, Usage: "look for the pipeline in `DIR`"},
			&cli.StringFlag{
				Name:    "file",
				Aliases: []string{"f"},
				Usage:   "read the pipeline from `FILE`, which is relative to -C",
			},
			&cli.BoolFlag{Name: "version", Local: true, HideDefault: true, Usage: "print the version"},
		},
		Commands: slices.Concat(
			category("Write and run", a.initCommand(), a.checkCommand(), a.lockCommand(), a.planCommand(),
				a.runCommand()),
			category("Look into a run", a.logsCommand(), a.whyCommand(), a.shellCommand(), a.runsCommand()),
			category("Check evidence", a.verifyCommand(), a.admitCommand(), a.reproduceCommand(), a.keyCommand()),
			category("Run on a server", a.startCommand(), a.attachCommand(), a.cancelCommand(), a.rerunCommand()),
			category("Deploy", a.approveCommand(), a.rejectCommand(), a.promoteCommand(), a.rollbackCommand(),
				a.deploymentsCommand()),
			category("Keep a fleet", a.serverCommand(), a.agentCommand(), a.adminCommand()),
			category("Set up this machine", a.doctorCommand(), a.cacheCommand(), a.imageCommand(), a.hostsCommand(),
				a.daemonCommand(),
				a.completionCommand(), a.completeCommand(), a.schemaCommand()),
		),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if !cmd.Bool("version") {
				return showCommands(ctx, cmd)
			}
			_, err := fmt.Fprintf(a.stdout, "ingot %s (BuildKit %s)\n", version.Release(), version.BuildKit())
			return err
		},
		// The library would end the process.
		ExitErrHandler: func(context.Context, *cli.Command, error) {},
	}
	configure(root)
	return root
}

func configure(cmd *cli.Command) {
	cmd.DisableSliceFlagSeparator = true
	// A job may be called "help".
	cmd.HideHelpCommand = len(cmd.Commands) == 0
	cmd.OnUsageError = func(_ context.Context, cmd *cli.Command, err error, _ bool) error {
		return usageError(cmd, err)
	}
	if cmd.Action == nil {
		cmd.Action = showCommands
	}
	for _, sub := range cmd.Commands {
		configure(sub)
	}
	lendExamples(cmd)
}

func showCommands(_ context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		var names []string
		for _, sub := range cmd.VisibleCommands() {
			names = append(names, sub.Name)
		}
		return fault.Mistake(fmt.Errorf("%s has no command %q", cmd.FullName(), cmd.Args().First()),
			"choose from "+strings.Join(names, ", "))
	}
	if cmd.Root() == cmd {
		return cli.ShowRootCommandHelp(cmd)
	}
	return cli.ShowSubcommandHelp(cmd)
}

// conclude prints a command's error, and returns its exit code.
func (a *app) conclude(ctx context.Context, err error) exitCode {
	code, said := errors.AsType[exitCode](err)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return exitInterrupted
	case said:
		return code
	}
	err = explainFullDisk(err)
	a.screen.Error(err.Error(), fault.Fix(err))
	if fault.IsMistake(err) || strings.HasPrefix(err.Error(), "No help topic") {
		return exitMistake
	}
	return exitInfrastructure
}
