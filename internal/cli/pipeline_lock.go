package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/local"
)

func (a *app) lockCommand() *cli.Command {
	return &cli.Command{
		Name:      "lock",
		Usage:     "Pin the pipeline's images and git includes in ingot.lock",
		ArgsUsage: "[REF...]",
		Description: "It adds what is missing and drops what is unused. Other pins stay.\n\n" +
			"Example: ingot lock --update golang:1.26",
		Flags: []cli.Flag{
			&cli.BoolFlag{
				Name:  "update",
				Usage: "move the pins of the named images or git URLs, or of all, to what they are now",
			},
			&cli.BoolFlag{
				Name:  "check",
				Usage: "change nothing, and exit with 2 unless the lock lists exactly what the pipeline uses",
			},
			&cli.StringFlag{Name: "platform", Usage: "make `OS/ARCH` the platform of jobs that name none"},
			paramFlag(), varFlag(),
		},
		Action: a.lock,
	}
}

func (a *app) lock(ctx context.Context, cmd *cli.Command) error {
	options, err := lockOptions(cmd)
	if err != nil {
		return err
	}
	options.ShowProblems = a.display(cmd).showProblems
	here, err := findProject(cmd)
	if err != nil {
		return err
	}
	result, err := local.Lock(ctx, here, options)
	if err != nil {
		return err
	}

	if !result.Written {
		pins := len(result.Lock.Images) + len(result.Lock.Includes)
		return a.printf("%s is up to date: %s\n", here.LockName(), human.Count(pins, "pin"))
	}
	wrote := fmt.Sprintf("wrote %s for %s", here.LockName(), result.Lock.Platform)
	return a.printf("%s\n", strings.Join(append(result.Changes, wrote), "\n"))
}

func lockOptions(cmd *cli.Command) (local.LockOptions, error) {
	if cmd.Bool("check") && (cmd.Bool("update") || cmd.IsSet("platform")) {
		err := errors.New("--check changes nothing, so it takes neither --update nor --platform")
		return local.LockOptions{}, usageError(cmd, err)
	}
	if cmd.Args().Present() && !cmd.Bool("update") {
		return local.LockOptions{}, usageError(cmd, errors.New("images are named only with --update"))
	}
	params, err := assignments(cmd, "param")
	if err != nil {
		return local.LockOptions{}, err
	}
	vars, err := assignments(cmd, "var")
	if err != nil {
		return local.LockOptions{}, err
	}

	return local.LockOptions{
		Params:   params,
		Vars:     vars,
		Check:    cmd.Bool("check"),
		Update:   cmd.Bool("update"),
		Names:    cmd.Args().Slice(),
		Platform: cmd.String("platform"),
	}, nil
}
