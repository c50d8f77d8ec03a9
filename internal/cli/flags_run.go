package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/local/revision"
)

// This file declares the flags that describe a run on this machine, and turns them into local.Options.

func paramFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name:    "param",
		Aliases: []string{"p"},
		Usage:   "give a parameter its value, as `NAME=VALUE`",
	}
}

func varFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "var", Usage: "set vars.NAME for expressions, as `NAME=VALUE`"}
}

func offlineFlag() cli.Flag {
	return &cli.BoolFlag{
		Name:    "offline",
		Usage:   "ask no registry or git remote, and use what is here",
		Sources: cli.EnvVars("INGOT_OFFLINE"),
	}
}

func secretFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "secret", Usage: "take the secret `NAME` from the variable of that name"},
		&cli.StringSliceFlag{Name: "secret-file", Usage: "take secrets from the NAME=VALUE lines of `FILE`"},
	}
}

// contextFlags returns the flags that set a run's context, such as its commit, event, branch and scope.
func contextFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "commit", Usage: "use the pipeline, lock and files of `REV`, and not the working tree"},
		&cli.StringFlag{
			Name:  "event",
			Value: "local",
			Usage: "simulate the event `NAME`: local, push, tag, pull_request, schedule or manual",
		},
		&cli.StringFlag{Name: "branch", Usage: "make `NAME` the run's branch"},
		&cli.StringFlag{Name: "tag", Usage: "make `NAME` the run's tag"},
		&cli.StringFlag{
			Name:  "base",
			Usage: "have changed() compare with `REV`; a pull request is compared with its merge base with REV",
		},
		&cli.StringFlag{Name: "schedule", Usage: "make `NAME` the schedule of a scheduled run"},
		&cli.StringFlag{
			Name:    "scope",
			Value:   string(cache.Local),
			Sources: cli.EnvVars("INGOT_SCOPE"),
			Usage:   "use the caches of the scope `NAME`: local, fork, branch or trusted",
		},
		&cli.StringFlag{Name: "fork", Usage: "in the scope fork, share caches among the runs of the fork `NAME`"},
	}
}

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

func hostFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{
			Name:    "host",
			Usage:   "use the build host at `ADDRESS`, or of that name in config.yml",
			Sources: cli.EnvVars("INGOT_HOST"),
		},
		&cli.StringFlag{
			Name:    "tls",
			Usage:   "take the certificates for TCP from `DIR`",
			Sources: cli.EnvVars("INGOT_TLS"),
		},
	}
}

func progressFlag() cli.Flag {
	return &cli.StringFlag{
		Name:    "progress",
		Value:   "auto",
		Usage:   "show progress as `MODE`: auto, tty, plain or quiet",
		Sources: cli.EnvVars("INGOT_PROGRESS"),
	}
}

// selectionFlags returns the flags that decide which jobs a run has, and what their keys are.
func selectionFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{paramFlag(), varFlag()}, secretFlags(), contextFlags(), sharedFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "no-cache", Usage: "execute every step afresh; cache mounts stay warm"},
		&cli.BoolFlag{Name: "cold", Usage: "execute every step afresh, and start with empty cache mounts"},
		&cli.BoolFlag{
			Name:    "locked",
			Usage:   "refuse an image or include that the lock does not pin",
			Sources: cli.EnvVars("INGOT_LOCKED"),
		},
		offlineFlag(),
		&cli.StringFlag{
			Name:    "platform",
			Usage:   "run jobs that name no platform on `OS/ARCH`",
			Sources: cli.EnvVars("INGOT_PLATFORM"),
		},
	})
}

// executionFlags returns the flags that say where jobs execute, and how that is shown.
func executionFlags() []cli.Flag {
	return slices.Concat(hostFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "allow-privileged", Usage: "consent to privileged jobs and services"},
		&cli.IntFlag{
			Name:        "parallel",
			Aliases:     []string{"j"},
			HideDefault: true,
			Usage:       "run at most `N` jobs at a time",
		},
		progressFlag(),
	})
}

// resultFlags returns the flags that ask for what a run has made, here or on a server.
func resultFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:    "output",
			Aliases: []string{"o"},
			Usage:   "write artifacts, reports and images to `DIR`/JOB",
		},
		&cli.StringFlag{
			Name:  "evidence",
			Usage: "write the signed statements to `DIR`, as a bundle for verify and admit",
		},
		&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
	}
}

// runOptions reads the flags of run, shell, plan and reproduce. A flag that the command lacks counts as not given.
func runOptions(cmd *cli.Command) (local.Options, error) {
	if cmd.IsSet("parallel") && cmd.Int("parallel") < 1 {
		return local.Options{}, usageError(cmd, errors.New("--parallel must be 1 or more"))
	}
	platform, err := platformOption(cmd)
	if err != nil {
		return local.Options{}, err
	}
	if err := checkProgress(cmd); err != nil {
		return local.Options{}, err
	}
	loading, err := loadOptions(cmd)
	if err != nil {
		return local.Options{}, err
	}
	of, err := revisionOptions(cmd)
	if err != nil {
		return local.Options{}, err
	}
	vars, err := assignments(cmd, "var")
	if err != nil {
		return local.Options{}, err
	}

	return local.Options{
		Dir:         cmd.String("directory"),
		File:        cmd.String("file"),
		LoadOptions: loading,
		Revision:    of,
		Fork:        cmd.String("fork"),

		Jobs:     cmd.Args().Slice(),
		Vars:     vars,
		Secrets:  local.SecretSources{Files: cmd.StringSlice("secret-file"), Variables: cmd.StringSlice("secret")},
		Platform: platform,

		NoCache: cmd.Bool("no-cache"),
		Cold:    cmd.Bool("cold"),
		Push:    cmd.Bool("push"),
		Sharing: local.Sharing{
			Address:   cmd.String("shared-cache"),
			SignKey:   cmd.String("sign-key"),
			TrustKeys: cmd.StringSlice("trust-key"),
		},

		Hosts:           hostChoice(cmd),
		Parallel:        cmd.Int("parallel"),
		AllowPrivileged: cmd.Bool("allow-privileged"),

		Output:       cmd.String("output"),
		Evidence:     cmd.String("evidence"),
		SecretFiles:  filesFlag(cmd, "token-file"),
		WrittenFiles: filesFlag(cmd, "trace"),
	}, nil
}

func loadOptions(cmd *cli.Command) (local.LoadOptions, error) {
	params, err := assignments(cmd, "param")
	if err != nil {
		return local.LoadOptions{}, err
	}
	return local.LoadOptions{Params: params, Offline: cmd.Bool("offline"), Locked: cmd.Bool("locked")}, nil
}

func revisionOptions(cmd *cli.Command) (revision.Options, error) {
	if err := checkChoice(cmd, "event", "local", "push", "tag", "pull_request", "schedule", "manual"); err != nil {
		return revision.Options{}, err
	}
	scopes := []string{string(cache.Local), string(cache.Fork), string(cache.Branch), string(cache.Trusted)}
	if err := checkChoice(cmd, "scope", scopes...); err != nil {
		return revision.Options{}, err
	}

	options := revision.Options{
		Commit:     cmd.String("commit"),
		Branch:     cmd.String("branch"),
		Tag:        cmd.String("tag"),
		Base:       cmd.String("base"),
		Schedule:   cmd.String("schedule"),
		Scope:      cache.Scope(cmd.String("scope")),
		ScopeGiven: cmd.IsSet("scope"),
	}
	// The flag's default must not overrule the event of an outer CI system.
	if cmd.IsSet("event") {
		options.Event = cmp.Or(cmd.String("event"), "local")
	}
	return options, nil
}

func platformOption(cmd *cli.Command) (string, error) {
	if cmd.String("platform") == "" {
		return "", nil
	}
	platform, err := images.ParsePlatform(cmd.String("platform"))
	if err != nil {
		return "", usageError(cmd, err)
	}
	return platform, nil
}

// hostChoice takes commas and spaces between hosts, as INGOT_HOST may name several.
func hostChoice(cmd *cli.Command) local.HostChoice {
	names := strings.Fields(strings.Join(listFlag(cmd, "host"), " "))
	return local.HostChoice{Names: names, TLS: cmd.String("tls")}
}

func checkProgress(cmd *cli.Command) error {
	return checkChoice(cmd, "progress", "auto", "tty", "plain", "quiet")
}
