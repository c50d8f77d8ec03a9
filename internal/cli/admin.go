package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

func (a *app) adminCommand() *cli.Command {
	return &cli.Command{
		Name:  "admin",
		Usage: "Manage a server's pools, agents, users, projects, repositories, environments and secrets",
		Description: "In a server's own INGOT_HOME, it needs no address and no token.\n\n" +
			"Example: ingot admin token create --pool default > token",
		Flags: serverFlags(),
		Commands: []*cli.Command{
			a.poolCommand(), a.fleetCommand(), a.tokenCommand(), a.projectCommand(), a.secretCommand(), a.varCommand(),
			a.repoCommand(), a.environmentCommand(), a.userCommand(), a.signInCommand(),
			{
				Name:        "rotate-identity",
				Usage:       "Sign id-tokens with the next key; the server does that by itself every 30 days",
				Description: "Example: ingot admin rotate-identity --discard",
				Flags: []cli.Flag{&cli.BoolFlag{
					Name:  "discard",
					Usage: "withdraw all keys and the tokens that are out, as after a leak",
				}},
				Action: calling(0, api.RotateIdentity, func(cmd *cli.Command) (api.Rotation, error) {
					return api.Rotation{Discard: cmd.Bool("discard")}, nil
				}),
			},
			{
				Name:        "audit",
				Usage:       "Print who has changed what",
				Description: "Example: ingot admin audit --json",
				Flags:       []cli.Flag{jsonListFlag()},
				Action:      a.audit,
			},
			{
				Name:        "keys",
				Usage:       "Print the public keys of the server and its agents, for verify and admit",
				Description: "Example: ingot admin keys --pool default > fleet.pub",
				Action:      a.printKeys,
				Flags: []cli.Flag{&cli.StringFlag{
					Name:  "pool",
					Usage: "leave out the agents of other pools than `NAME`",
				}},
			},
			{
				Name:        "release",
				Usage:       "Sign a build of ingot, and offer it to the agents that trust the key",
				Description: "Example: ingot admin release v1.2.0 bin/ingot --sign-key release.key",
				ArgsUsage:   "VERSION FILE",
				Action:      a.publishRelease,
				Flags: []cli.Flag{
					&cli.StringFlag{
						Name:  "sign-key",
						Usage: "sign with the key in `FILE`, which the server never gets",
					},
					&cli.StringFlag{
						Name:        "platform",
						HideDefault: true,
						Value:       runtime.GOOS + "/" + runtime.GOARCH,
						Usage:       "offer it for `OS/ARCH`, and not this program's own",
					},
				},
			},
		},
	}
}

func named(cmd *cli.Command) (api.Named, error) { return api.Named{Name: cmd.Args().First()}, nil }

func (a *app) poolCommand() *cli.Command {
	return &cli.Command{Name: "pool", Usage: "List and set pools", Commands: []*cli.Command{
		listing(a, "pool", "pools", api.ListPools, "POOL\tSCOPES\tPROJECTS", func(p api.Pool) string {
			return fmt.Sprintf("%s\t%s\t%s", p.Name, strings.Join(p.Scopes, ", "),
				cmp.Or(strings.Join(p.Projects, ", "), "all"))
		}),
		{
			Name:        "set",
			Usage:       "Create a pool, or replace what it serves",
			Description: "Example: ingot admin pool set release --project shop --scope trusted",
			ArgsUsage:   "NAME",
			Flags: []cli.Flag{
				&cli.StringSliceFlag{Name: "project", Usage: "serve the project `NAME`, and not all"},
				&cli.StringSliceFlag{Name: "scope", Usage: "serve the scope `NAME`, and not branch and trusted"},
			},
			Action: calling(1, api.PutPool, func(cmd *cli.Command) (api.Pool, error) {
				return api.Pool{
					Name:     cmd.Args().First(),
					Projects: listFlag(cmd, "project"),
					Scopes:   listFlag(cmd, "scope"),
				}, nil
			}),
		},
	}}
}

func (a *app) projectCommand() *cli.Command {
	return &cli.Command{Name: "project", Usage: "List and set projects", Commands: []*cli.Command{
		listing(a, "project", "projects", api.ListProjects, "PROJECT\tPULLS FROM\tPUSHES TO",
			func(p api.Project) string {
				return fmt.Sprintf("%s\t%s\t%s", p.Name, cmp.Or(strings.Join(p.Pull, ", "), "-"),
					cmp.Or(strings.Join(p.Push, ", "), "-"))
			}),
		{
			Name:        "set",
			Usage:       "Create a project, or replace what it may do",
			Description: "Example: ingot admin project set shop --push registry.example.com/shop",
			ArgsUsage:   "NAME",
			Flags: []cli.Flag{
				&cli.StringSliceFlag{
					Name:  "pull",
					Usage: "let its runs pull from `HOST/PATH` and below with the server's credentials",
				},
				&cli.StringSliceFlag{Name: "push", Usage: "let its runs also push to `HOST/PATH` and below"},
			},
			Action: calling(1, api.PutProject, func(cmd *cli.Command) (api.Project, error) {
				return api.Project{
					Name: cmd.Args().First(),
					Pull: listFlag(cmd, "pull"),
					Push: listFlag(cmd, "push"),
				}, nil
			}),
		},
	}}
}

func (a *app) fleetCommand() *cli.Command {
	return &cli.Command{Name: "agent", Usage: "List, drain, retire and revoke agents", Commands: []*cli.Command{
		listing(a, "agent", "agents", api.ListAgents, "AGENT\tID\tPOOL\tVERSION\tJOBS\tSTATE\tCAPABILITIES",
			func(s api.AgentState) string {
				state := "offline"
				version := cmp.Or(s.Profile.Version, "-")
				if s.Online {
					state = "online"
				}
				if s.Why != "" {
					state += ": " + s.Why
				}
				if s.Outdated {
					version += " (outdated)"
				}
				return fmt.Sprintf("%s\t%s\t%s\t%s\t%d/%d\t%s\t%s", s.Name, s.ID, s.Pool, version, s.Busy,
					s.Profile.Slots,
					state, strings.Join(s.Profile.Capabilities, ", "))
			}),
		{
			Name:        "drain",
			Usage:       "Have an agent finish its jobs, and exit",
			Description: "Example: ingot admin agent drain builder-1",
			ArgsUsage:   "AGENT",
			Action:      calling(1, api.DrainAgent, named),
		},
		{
			Name:        "retire",
			Usage:       "Shut out an agent that is no longer needed",
			Description: "Example: ingot admin agent retire builder-1",
			ArgsUsage:   "AGENT",
			Action:      calling(1, api.RetireAgent, named),
		},
		{
			Name:        "revoke",
			Usage:       "Shut an agent out, stop trusting what it has signed, and empty the cache",
			Description: "Example: ingot admin agent revoke builder-1",
			ArgsUsage:   "AGENT",
			Action:      calling(1, api.RevokeAgent, named),
		},
	}}
}

func (a *app) tokenCommand() *cli.Command {
	return &cli.Command{Name: "token", Usage: "List, create and revoke tokens", Commands: []*cli.Command{
		listing(a, "token", "tokens", api.ListTokens, "ID\tNAME\tROLE\tFOR\tEXPIRES", func(t api.Token) string {
			return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", t.ID, cmp.Or(t.Name, "-"), t.Role,
				cmp.Or(t.Project, t.Pool, "all"), humanize.Time(t.Expires))
		}),
		{
			Name:        "create",
			Usage:       "Print a new token",
			Description: "Example: ingot admin token create --pool default > token",
			Action:      a.createToken,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "pool", Usage: "let agents join the pool `NAME`"},
				&cli.StringFlag{Name: "project", Usage: "make it a member's of the project `NAME`"},
				&cli.StringFlag{Name: "role", Usage: "give it the `ROLE` admin, member, read-only or agent"},
				&cli.StringFlag{Name: "name", Usage: "call its bearer `NAME` in lists and the audit log"},
				&cli.StringFlag{Name: "expires", Value: "30d", Usage: "have it expire after `DURATION`"},
			},
		},
		{
			Name:        "revoke",
			Usage:       "End a token",
			Description: "Example: ingot admin token revoke \"$ID\"",
			ArgsUsage:   "TOKEN",
			Action:      calling(1, api.RevokeToken, named),
		},
	}}
}

func (a *app) createToken(ctx context.Context, cmd *cli.Command) error {
	var life time.Duration
	if err := cmp.Or(wantArgs(cmd, 0, 0), parseFlag(cmd, "expires", home.ParseLongDuration, &life)); err != nil {
		return err
	}
	token := api.Token{
		Name:    cmd.String("name"),
		Role:    api.Role(cmd.String("role")),
		Project: cmd.String("project"),
		Pool:    cmd.String("pool"),
		Expires: time.Now().Add(life),
	}
	switch {
	case token.Role != "":
	case token.Pool != "":
		token.Role = api.Registrar
	case token.Project != "":
		token.Role = api.Member
	default:
		return usageError(cmd, fmt.Errorf("%s needs --pool, --project or --role", cmd.FullName()))
	}
	token, err := ask(ctx, cmd, api.CreateToken, token)
	if err == nil {
		_, err = fmt.Fprintln(a.stdout, token.Value)
	}
	return err
}

func (a *app) audit(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	deeds := []api.Deed{}
	for cursor := (api.Cursor{}); ; cursor.After = deeds[len(deeds)-1].ID {
		page, err := ask(ctx, cmd, api.ListAudit, cursor)
		if err != nil {
			return err
		} else if deeds = append(deeds, page.Items...); len(page.Items) == 0 {
			break
		}
	}
	return printList(a, cmd, "entries", deeds, "TIME (UTC)\tWHO\tWHAT", func(d api.Deed) string {
		return fmt.Sprintf("%s\t%s\t%s %s", d.Time.Format(time.DateTime), d.Actor, d.Action, d.Target)
	})
}

func (a *app) printKeys(ctx context.Context, cmd *cli.Command) error {
	client, err := dial(ctx, cmd)
	err = cmp.Or(wantArgs(cmd, 0, 0), err)
	if err != nil {
		return err
	}
	keys, err := client.Open(ctx, api.Keys, "", url.Values{"pool": {cmd.String("pool")}}, nil)
	if err != nil {
		return client.Explain(err)
	}
	defer keys.Close()
	_, err = io.Copy(a.stdout, keys)
	return err
}

func (a *app) publishRelease(ctx context.Context, cmd *cli.Command) error {
	client, err := dial(ctx, cmd)
	err = cmp.Or(wantArgs(cmd, 2, 2), err)
	if err != nil {
		return err
	} else if cmd.String("sign-key") == "" {
		return usageError(cmd, fmt.Errorf("%s needs --sign-key", cmd.FullName()))
	}
	key, err := signing.Read(cmd.String("sign-key"))
	if err != nil {
		return err
	}
	program, err := os.Open(cmd.Args().Get(1))
	if err != nil {
		return fault.Mistake(err, "")
	}
	defer program.Close()
	r := release.Release{Version: cmd.Args().First(), Platform: cmd.String("platform")}
	r.Digest, err = digest.FromReader(program)
	if err != nil {
		return fault.Mistake(err, "")
	}
	r.Size, _ = program.Seek(0, io.SeekCurrent)
	envelope, err := r.Sign(key)
	if err != nil {
		return fault.Mistake(err, "")
	}
	err = client.Put(ctx, api.ReleaseProject, r.Digest, io.NopCloser(io.NewSectionReader(program, 0, r.Size)))
	if err == nil {
		_, err = api.PublishRelease.Insist(ctx, client, briefly, api.SignedRelease{Envelope: envelope})
	}
	return client.Explain(err)
}
