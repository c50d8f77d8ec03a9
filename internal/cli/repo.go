package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
)

var knownForges = map[string]string{
	"github.com":   "github",
	"gitlab.com":   "gitlab",
	"gitea.com":    "gitea",
	"codeberg.org": "gitea",
}

func (a *app) repoCommand() *cli.Command {
	return &cli.Command{Name: "repo", Usage: "List, connect and disconnect repositories", Commands: []*cli.Command{
		listing(a, "repo", "repositories", api.ListRepositories, "PROJECT\tREPOSITORY\tFORGE\tBY\tSTATE",
			func(r api.Repository) string {
				by := "webhook"
				if r.Poll > 0 {
					by = fmt.Sprint("polling every ", r.Poll)
				}
				return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", r.Project, r.URL, r.Forge, by, cmp.Or(r.Trouble, "ok"))
			}),
		{
			Name:      "connect",
			Usage:     "Have a repository's commits start runs, and create its webhook",
			ArgsUsage: "URL",
			Action:    a.connectRepository,
			Description: "The forge's token comes on standard input. Connecting again replaces the token and all settings.\n\n" +
				"Example: ingot admin repo connect https://github.com/example/shop.git < token",
			Flags: []cli.Flag{
				&cli.StringFlag{
					Name:  "project",
					Usage: "connect it to the project `NAME`, and not to one named like the repository",
				},
				&cli.StringFlag{
					Name:  "forge",
					Usage: "say which `KIND` its host is: github, gitlab, gitea, forgejo or plain git",
				},
				&cli.StringFlag{Name: "forge-url", Usage: "find the forge at `URL`, if that has a path"},
				&cli.StringFlag{
					Name:  "user",
					Usage: "for plain git, sign in as `NAME`, with the password on standard input",
				},
				&cli.StringFlag{
					Name:  "pipeline",
					Usage: "read the pipeline from `PATH` in each commit, and not from ingot.yml",
				},
				&cli.StringFlag{
					Name:  "poll",
					Usage: "look for commits every `DURATION`, and create no webhook; for plain git, 1m by default",
				},
				&cli.StringSliceFlag{
					Name:  "trust-branch",
					Usage: "trust the branches that match `GLOB`, beyond those that the forge protects",
				},
				&cli.StringSliceFlag{Name: "trust-tag", Usage: "trust the tags that match `GLOB`, likewise"},
				&cli.StringSliceFlag{
					Name:  "read",
					Usage: "use the token also for submodules and includes at or below `URL`",
				},
			},
		},
		{
			Name:        "disconnect",
			Usage:       "Remove a project's webhook and token; its runs stay",
			Description: "Example: ingot admin repo disconnect shop",
			ArgsUsage:   "PROJECT",
			Action: calling(1, api.Disconnect, func(cmd *cli.Command) (api.ProjectRef, error) {
				return api.ProjectRef{Project: cmd.Args().First()}, nil
			}),
		},
	}}
}

func (a *app) connectRepository(ctx context.Context, cmd *cli.Command) (err error) {
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	r := api.Repository{
		URL:             strings.TrimRight(cmd.Args().First(), "/"),
		Forge:           strings.Replace(cmd.String("forge"), "forgejo", "gitea", 1),
		ForgeURL:        cmd.String("forge-url"),
		File:            cmd.String("pipeline"),
		TrustedBranches: globsFlag(cmd, "trust-branch"),
		TrustedTags:     globsFlag(cmd, "trust-tag"),
		Reads:           listFlag(cmd, "read"),
	}
	r.Project = cmp.Or(cmd.String("project"),
		strings.TrimSuffix(path.Base(strings.ReplaceAll(r.URL, ":", "/")), ".git"))
	if parsed, err := url.Parse(r.URL); err == nil {
		r.Forge = cmp.Or(r.Forge, knownForges[parsed.Hostname()])
	}
	if cmd.IsSet("poll") {
		err = parseFlag(cmd, "poll", home.ParseLongDuration, &r.Poll)
	}
	switch user := cmd.String("user"); {
	case err != nil:
	case r.Forge == "":
		err = usageError(cmd, fmt.Errorf("%s needs --forge: github, gitlab, gitea, forgejo or git", cmd.FullName()))
	case r.Forge != "git" && user != "":
		err = usageError(cmd, fmt.Errorf("--user is for plain git; %s takes a token alone", r.Forge))
	case r.Forge != "git":
		r.Token, err = a.readSecret("the forge's token")
		r.Token = strings.Trim(r.Token, " \t\r\n\"'")
	case user != "":
		r.Token, err = a.readSecret("the password")
		r.Token = user + ":" + r.Token
	}
	if err == nil {
		_, err = ask(ctx, cmd, api.Connect, r)
	}
	if err == nil {
		_, err = fmt.Fprintf(a.stdout,
			"connected to the project %s; the next push starts a run, and so does `ingot start --project %[1]s`\n",
			r.Project)
	}
	return err
}
