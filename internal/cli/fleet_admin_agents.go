package cli

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

func (a *app) poolCommand() *cli.Command {
	list := listCommand(a, "pool", api.ListPools, listFormat[api.Pool]{
		noun:   "pools",
		header: []string{"POOL", "SCOPES", "PROJECTS"},
		row: func(pool api.Pool) []string {
			return []string{pool.Name, listCell(pool.Scopes, ""), listCell(pool.Projects, "all")}
		},
	})
	set := &cli.Command{
		Name:        "set",
		Usage:       "Create a pool, or replace what it serves",
		ArgsUsage:   "NAME",
		Description: "Example: ingot admin pool set release --project shop --scope trusted",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "project", Usage: "serve the project `NAME`, and not all"},
			&cli.StringSliceFlag{Name: "scope", Usage: "serve the scope `NAME`, and not branch and trusted"},
		},
		Action: callAction(1, api.PutPool, func(cmd *cli.Command) (api.Pool, error) {
			return api.Pool{
				Name:     cmd.Args().First(),
				Projects: listFlag(cmd, "project"),
				Scopes:   listFlag(cmd, "scope"),
			}, nil
		}),
	}
	return &cli.Command{Name: "pool", Usage: "List and set pools", Commands: []*cli.Command{list, set}}
}

func (a *app) adminAgentCommand() *cli.Command {
	list := listCommand(a, "agent", api.ListAgents, listFormat[api.AgentState]{
		noun:   "agents",
		header: []string{"AGENT", "ID", "POOL", "VERSION", "JOBS", "STATE", "CAPABILITIES"},
		row:    agentRow,
	})
	change := func(name, usage string, method api.Method[api.NameRef, api.None]) *cli.Command {
		return &cli.Command{
			Name:        name,
			Usage:       usage,
			ArgsUsage:   "AGENT",
			Description: "Example: ingot admin agent " + name + " builder-1",
			Action:      callAction(1, method, nameRequest),
		}
	}
	return &cli.Command{
		Name:  "agent",
		Usage: "List, drain, retire and revoke agents",
		Commands: []*cli.Command{
			list,
			change("drain", "Have an agent finish its jobs, and exit", api.DrainAgent),
			change("retire", "Shut out an agent that is no longer needed", api.RetireAgent),
			change("revoke", "Shut an agent out, stop trusting what it has signed, and empty the cache",
				api.RevokeAgent),
		},
	}
}

func agentRow(agent api.AgentState) []string {
	version := cmp.Or(agent.Profile.Version, "-")
	if agent.Outdated {
		version += " (outdated)"
	}
	state := "offline"
	if agent.Online {
		state = "online"
	}
	if agent.Why != "" {
		state += ": " + agent.Why
	}

	jobs := fmt.Sprintf("%d/%d", agent.Busy, agent.Profile.Slots)
	return []string{agent.Name, agent.ID, agent.Pool, version, jobs, state, listCell(agent.Profile.Capabilities, "")}
}
