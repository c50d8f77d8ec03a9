package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/store/budget"
)

func (a *app) cacheCommand() *cli.Command {
	return &cli.Command{
		Name:  "cache",
		Usage: "Show and free the disk space that ingot uses",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print the usage as JSON"},
			&cli.StringFlag{Name: "shared-cache", Usage: "act on the shared cache at `URL`, and not on this machine's"},
		},
		Action: a.cacheUsage,
		Commands: []*cli.Command{
			{
				Name:        "usage",
				Usage:       "Show what takes up the disk budget",
				Description: "Example: ingot cache usage",
				Action:      a.cacheUsage,
			},
			{
				Name:  "prune",
				Usage: "Evict what was least recently used",
				Description: "Without a flag, it evicts down to the disk budget. " +
					"Imported images, and what a running\n" +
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

// cacheUsage is the action of `cache usage`, and of `cache` alone.
func (a *app) cacheUsage(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() && len(cmd.VisibleCommands()) > 0 {
		return showCommands(ctx, cmd)
	}
	return a.trim(ctx, cmd, nil)
}

func (a *app) prune(ctx context.Context, cmd *cli.Command) error {
	policy := budget.Policy{All: cmd.Bool("all"), UnusedFor: cmd.Duration("unused-for")}
	if cmd.IsSet("unused-for") && policy.UnusedFor <= 0 {
		return usageError(cmd, errors.New("--unused-for must be a positive duration"))
	}
	if cmd.IsSet("keep") {
		limit, err := parseFlag(cmd, "keep", home.ParseSize)
		if err != nil {
			return err
		}
		policy.Limit = limit
	}
	return a.trim(ctx, cmd, &policy)
}

// trim prints the usage of a cache. Unless policy is nil, it evicts by that policy first.
func (a *app) trim(ctx context.Context, cmd *cli.Command, policy *budget.Policy) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	if cmd.IsSet("shared-cache") {
		return a.trimShared(ctx, cmd, policy)
	}
	return a.trimHome(ctx, cmd, policy)
}

type homeUsageJSON struct {
	Version int `json:"version"`
	budget.Report
	Total  int64 `json:"total"`
	Budget int64 `json:"budget"`
}

func (a *app) trimHome(ctx context.Context, cmd *cli.Command, policy *budget.Policy) error {
	state, err := local.OpenUnleased()
	if err != nil {
		return err
	}
	diskBudget := state.Config.DiskBudget
	var effective budget.Policy
	if policy != nil {
		effective = cmp.Or(*policy, budget.Policy{Limit: diskBudget})
	}
	usage, err := state.Trim(ctx, effective, a.screen.Notice)
	if err != nil {
		return err
	}

	if cmd.Bool("json") {
		document := homeUsageJSON{Version: jsonVersion, Report: usage, Total: usage.Total(), Budget: diskBudget}
		return report.PrintJSON(a.stdout, document)
	}
	table := a.table()
	if policy != nil {
		_, _ = fmt.Fprintf(table, "freed %s\n\n", human.Size(usage.Freed))
	}
	addRow(table, "results, logs, source and pulled images", human.Size(usage.Results))
	addRow(table, "imported images", human.Size(usage.Imported))
	addRow(table, "filesystems of images and steps", human.Size(usage.Steps))
	addRow(table, "cache mounts", human.Size(usage.Mounts))
	addRow(table, "total", human.Size(usage.Total())+" of a budget of "+human.Size(diskBudget))
	return table.Flush()
}

type sharedUsageJSON struct {
	Version int `json:"version"`
	shared.Usage
}

func (a *app) trimShared(ctx context.Context, cmd *cli.Command, policy *budget.Policy) error {
	var effective budget.Policy
	if policy != nil {
		effective = *policy
		if effective == (budget.Policy{}) {
			err := errors.New("a shared cache has no budget, so it needs --keep, --unused-for or --all")
			return usageError(cmd, err)
		}
	}
	address := cmd.String("shared-cache")
	usage, err := shared.Prune(ctx, address, effective)
	if err != nil {
		return err
	}

	if cmd.Bool("json") {
		return report.PrintJSON(a.stdout, sharedUsageJSON{Version: jsonVersion, Usage: usage})
	}
	table := a.table()
	if policy != nil {
		addRow(table, "entries removed", fmt.Sprint(usage.Removed), human.Size(usage.Freed))
	}
	addRow(table, "entries", fmt.Sprint(usage.Entries), human.Size(usage.Size))
	if usage.Removed > 0 && shared.Folder(address) == "" {
		defer a.screen.Notice("the registry frees the space when it next collects its garbage")
	}
	return table.Flush()
}
