package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/store/budget"
)

func sharedFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "shared-cache", Usage: "share caches through `URL`: a folder, or oci://HOST/REPOSITORY"},
		&cli.StringFlag{
			Name:  "sign-key",
			Usage: "sign evidence, and what a trusted run uploads, with the key in `FILE`",
		},
		&cli.StringSliceFlag{
			Name:  "trust-key",
			Usage: "accept the evidence and the trusted entries that the key in `FILE` has signed",
		},
	}
}

// readShared returns the options of the shared cache but for its namespace, and the paths that are not source.
func readShared(cmd *cli.Command, s *state, root string) (options shared.Options, omit []string, err error) {
	options = shared.Options{
		Address: cmp.Or(cmd.String("shared-cache"), s.config.SharedCache),
		Blobs:   s.blobs,
		Timeout: s.config.SharedCacheTimeout,
	}
	if folder := shared.Folder(options.Address); folder != "" {
		if resolve(folder) == resolve(root) {
			return options, nil, usageError(cmd,
				errors.New("the shared cache needs a folder of its own, and not the project's"))
		}
		omit = append(omit, resolve(folder))
	} else if cmd.Bool("offline") {
		options.Address = ""
	}
	if path := cmp.Or(cmd.String("sign-key"), s.config.SignKey); path != "" {
		options.Signer, err = signing.Read(path)
		if err != nil {
			return options, nil, err
		}
		omit = append(omit, resolve(path))
	}
	trusted := slices.Concat(cmd.StringSlice("trust-key"), s.config.TrustKeys)
	for _, path := range trusted {
		// Its other half may lie beside it.
		omit = append(omit, resolve(strings.TrimSuffix(path, ".pub")+".key"))
	}
	options.Trusted, err = readPublicKeys(trusted)
	return options, omit, err
}

// trimShared prints the usage of a shared cache, after a prune if there is a policy.
func (a *app) trimShared(ctx context.Context, cmd *cli.Command, policy *budget.Policy) error {
	if policy != nil && *policy == (budget.Policy{}) {
		return usageError(cmd, errors.New("a shared cache has no budget, so it needs --keep, --unused-for or --all"))
	}
	usage, err := shared.Prune(ctx, cmd.String("shared-cache"), *cmp.Or(policy, &budget.Policy{}))
	if err != nil {
		return err
	} else if cmd.Bool("json") {
		return report.PrintJSON(a.stdout, struct {
			Version int `json:"version"`
			shared.Usage
		}{1, usage})
	}
	table := newTable(a.stdout)
	if policy != nil {
		_, _ = fmt.Fprintf(table, "entries removed\t%d\t%s\n", usage.Removed, report.Size(usage.Freed))
	}
	_, _ = fmt.Fprintf(table, "entries\t%d\t%s\n", usage.Entries, report.Size(usage.Size))
	if usage.Removed > 0 && shared.Folder(cmd.String("shared-cache")) == "" {
		defer a.screen.Notice("the registry frees the space when it next collects its garbage")
	}
	return table.Flush()
}
