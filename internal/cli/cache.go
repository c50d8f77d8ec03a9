package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/budget"
)

func (a *app) cacheCommand() *cli.Command {
	usage := func(ctx context.Context, cmd *cli.Command) error {
		if cmd.Args().Present() && len(cmd.VisibleCommands()) > 0 {
			return showCommands(ctx, cmd)
		}
		return a.trim(ctx, cmd, nil)
	}
	return &cli.Command{
		Name:  "cache",
		Usage: "Show and free the disk space that ingot uses",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print the usage as JSON"},
			&cli.StringFlag{Name: "shared-cache", Usage: "act on the shared cache at `URL`, and not on this machine's"},
		},
		Action: usage,
		Commands: []*cli.Command{
			{
				Name:        "usage",
				Usage:       "Show what takes up the disk budget",
				Description: "Example: ingot cache usage",
				Action:      usage,
			},
			{
				Name:  "prune",
				Usage: "Evict what was least recently used",
				Description: "Without a flag, it evicts down to the disk budget. Imported images, and what a running\n" +
					"command uses, always stay.\n\nExample: ingot cache prune --keep 5GB",
				Flags: []cli.Flag{
					&cli.BoolFlag{Name: "all", Usage: "evict everything, cache mounts too"},
					&cli.StringFlag{Name: "keep", Usage: "evict down to `SIZE`, such as 5GB"},
					&cli.DurationFlag{
						Name:        "unused-for",
						HideDefault: true,
						Usage:       "evict what has not been used for `DURATION`, such as 72h",
					},
				},
				Action: a.prune,
			},
		},
	}
}

func (a *app) prune(ctx context.Context, cmd *cli.Command) error {
	policy := budget.Policy{All: cmd.Bool("all"), UnusedFor: cmd.Duration("unused-for")}
	if cmd.IsSet("unused-for") && policy.UnusedFor <= 0 {
		return usageError(cmd, errors.New("--unused-for must be a positive duration"))
	}
	if cmd.IsSet("keep") {
		if err := parseFlag(cmd, "keep", home.ParseSize, &policy.Limit); err != nil {
			return err
		}
	}
	return a.trim(ctx, cmd, &policy)
}

// trim prints the usage, after evicting if there is a policy.
func (a *app) trim(ctx context.Context, cmd *cli.Command, policy *budget.Policy) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	if cmd.IsSet("shared-cache") {
		return a.trimShared(ctx, cmd, policy)
	}
	s, err := openUnleased()
	if err != nil {
		return err
	}
	var effective budget.Policy
	if policy != nil {
		effective = *policy
		if effective == (budget.Policy{}) {
			effective.Limit = s.config.DiskBudget
		}
	}
	usage, err := a.trimHome(ctx, s, effective)
	if err != nil {
		return err
	}
	if cmd.Bool("json") {
		return report.PrintJSON(a.stdout, struct {
			Version int `json:"version"`
			budget.Report
			Total  int64 `json:"total"`
			Budget int64 `json:"budget"`
		}{1, usage, usage.Total(), s.config.DiskBudget})
	}
	table := newTable(a.stdout)
	if policy != nil {
		_, _ = fmt.Fprintf(table, "freed %s\n\n", report.Size(usage.Freed))
	}
	_, _ = fmt.Fprintf(table, "results, logs, source and pulled images\t%s\n", report.Size(usage.Results))
	_, _ = fmt.Fprintf(table, "imported images\t%s\n", report.Size(usage.Imported))
	_, _ = fmt.Fprintf(table, "filesystems of images and steps\t%s\n", report.Size(usage.Steps))
	_, _ = fmt.Fprintf(table, "cache mounts\t%s\n", report.Size(usage.Mounts))
	_, _ = fmt.Fprintf(table, "total\t%s of a budget of %s\n", report.Size(usage.Total()),
		report.Size(s.config.DiskBudget))
	return table.Flush()
}

// trimHome goes through the daemon, unless the home has never had one.
func (a *app) trimHome(ctx context.Context, s *state, policy budget.Policy) (budget.Report, error) {
	files := daemon.FilesOf(s.home)
	if _, err := os.Stat(files.BuildKit()); err != nil {
		return budget.Disk{Store: s.blobs}.Trim(ctx, policy)
	}
	files.SpendReserve()
	client, err := daemon.Connect(ctx, daemon.Options{Home: s.home, Notice: a.screen.Notice})
	if err != nil {
		return budget.Report{}, err
	}
	defer client.Close()
	return client.Trim(ctx, policy)
}
