package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

const agentsPerPool = 100

type agentRow struct {
	api.AgentState
	Look look
}

// load counts the agents that are online, and their slots.
type load struct{ Online, Busy, Slots int }

func (l *load) add(agent api.AgentState) {
	if agent.Online {
		l.Online = l.Online + 1
		l.Busy = l.Busy + agent.Busy
		l.Slots = l.Slots + agent.Profile.Slots
	}
}

type poolCard struct {
	api.Pool
	load
	// Agents has the first of the Matching ones.
	Agents   []agentRow
	Matching int
}

type agentsView struct {
	frame
	load
	Pools []poolCard
}

func agentLook(agent api.AgentState) look {
	switch {
	case !agent.Online:
		return look{"skipped", "Offline"}
	case agent.Why != "":
		return look{"warning", "Takes no work"}
	case agent.Busy > 0:
		return look{"running", "Busy"}
	}
	return look{"passed", "Idle"}
}

func agentsPage(v *visit) error {
	pools, err := api.ListPools.Call(v.ctx, v.client, api.None{})
	if err != nil {
		return err
	}
	agents, err := api.ListAgents.Call(v.ctx, v.client, api.None{})
	if err != nil {
		return err
	}
	offline := map[bool]int{false: 1}
	slices.SortFunc(agents.Items, func(a, b api.AgentState) int {
		return cmp.Or(offline[a.Online]-offline[b.Online], strings.Compare(a.Name, b.Name))
	})
	view := agentsView{frame: v.frame("Agents", "agents")}
	sought := strings.ToLower(strings.TrimSpace(v.query.Get("q")))
	view.Live = leisurely
	for _, pool := range pools.Items {
		card := poolCard{Pool: pool}
		for _, agent := range agents.Items {
			if agent.Pool != pool.Name {
				continue
			}
			card.add(agent)
			view.add(agent)
			if !strings.Contains(strings.ToLower(agent.Name+"\n"+strings.Join(agent.Profile.Capabilities, "\n")),
				sought) {
				continue
			} else if card.Matching++; card.Matching <= agentsPerPool {
				card.Agents = append(card.Agents, agentRow{agent, agentLook(agent)})
			}
		}
		view.Pools = append(view.Pools, card)
	}
	return v.show("agents", view)
}
