package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

func (a *app) userCommand() *cli.Command {
	project := func() cli.Flag {
		return &cli.StringFlag{
			Name:    "project",
			Usage:   "mean the role in the project `NAME`, and not in all",
			Sources: cli.EnvVars("INGOT_PROJECT"),
		}
	}
	grant := func(cmd *cli.Command) (api.Grant, error) {
		return api.Grant{
			User:    cmd.Args().First(),
			Project: cmd.String("project"),
			Role:    api.Role(cmd.String("role")),
		}, nil
	}
	return &cli.Command{
		Name:  "user",
		Usage: "List, give and take the roles of those who sign in",
		Commands: []*cli.Command{
			listing(a, "user", "users", api.ListGrants, "USER\tROLE\tPROJECT", func(g api.Grant) string {
				return fmt.Sprintf("%s\t%s\t%s", g.User, g.Role, cmp.Or(g.Project, "all"))
			}),
			{
				Name: "set", Usage: "Give a role to NAME, *@DOMAIN or group:NAME", ArgsUsage: "WHO",
				Description: "It replaces only the role in that project, or that in all. A user has the highest that applies.\n\nExample: ingot admin user set group:developers --project shop",
				Flags: []cli.Flag{project(), &cli.StringFlag{
					Name:  "role",
					Value: string(api.Member),
					Usage: "give the `ROLE` admin, member or read-only",
				}},
				Action: calling(1, api.PutGrant, grant),
			},
			{
				Name:        "delete",
				Usage:       "Take a role away, at once",
				Description: "Example: ingot admin user delete group:developers --project shop",
				ArgsUsage:   "WHO",
				Flags:       []cli.Flag{project()},
				Action:      calling(1, api.DeleteGrant, grant),
			},
			{
				Name:        "forget",
				Usage:       "Sign a user out, and let another account have the name",
				Description: "Example: ingot admin user forget maintainer@example.com",
				ArgsUsage:   "NAME",
				Action:      calling(1, api.ForgetUser, named),
			},
		},
	}
}

func (a *app) signInCommand() *cli.Command {
	return &cli.Command{
		Name:      "sign-in",
		Usage:     "Have users sign in to the web page by oidc, github, gitlab, gitea or forgejo, or with none by tokens alone",
		ArgsUsage: "KIND",
		Description: "The client's secret comes on standard input. Its redirect address is the server's URL with /sign-in/callback.\n\n" +
			"Example: ingot admin sign-in oidc --url https://id.example.com --client-id ingot < secret",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "url", Usage: "find the issuer or the forge at `URL`"},
			&cli.StringFlag{Name: "client-id", Usage: "be the client `ID` there"},
		},
		Action: calling(1, api.PutSignIn, func(cmd *cli.Command) (set api.SignIn, err error) {
			if cmd.Args().First() == "none" {
				return set, nil
			}
			set = api.SignIn{
				Provider: strings.Replace(cmd.Args().First(), "forgejo", "gitea", 1),
				URL:      cmd.String("url"),
				ClientID: cmd.String("client-id"),
			}
			if set.ClientID == "" {
				return set, usageError(cmd, fmt.Errorf("%s needs --client-id", cmd.FullName()))
			}
			set.Secret, err = a.readSecret("the client's secret")
			set.Secret = strings.TrimSpace(set.Secret)
			return set, err
		}),
	}
}
