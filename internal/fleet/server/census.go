package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// silence is how long after its last poll began an agent counts as offline.
const silence = api.Wait + 20*time.Second

// census is the fleet at one moment.
type census struct {
	agents []api.AgentState
	pools  []record.Pool
	groups map[record.ConcurrencyGroup]bool
	// reasons holds what whyWaiting has found for each kind of job.
	reasons sync.Map
}

// latestCensus spares each run that has waiting jobs a census of its own.
type latestCensus struct {
	mu    sync.Mutex
	until time.Time
	*census
}

func (s *Server) takeCensus(ctx context.Context) (_ *census, err error) {
	latest := &s.latest
	latest.mu.Lock()
	defer latest.mu.Unlock()
	if time.Now().After(latest.until) {
		// That of a large fleet takes longer, and so has to last longer.
		latest.census, err = s.count(ctx)
		if err == nil {
			latest.until = time.Now().Add(400*time.Millisecond + time.Duration(len(latest.agents))*2*time.Millisecond)
		}
	}
	return latest.census, err
}

func (s *Server) count(ctx context.Context) (*census, error) {
	agents, agentErr := s.db.Agents().List(ctx)
	holdings, holdingErr := s.db.Queue().BusySlots(ctx)
	pools, poolErr := s.db.Pools().List(ctx)
	c := &census{pools: pools, groups: map[record.ConcurrencyGroup]bool{}}
	busy := map[string]int{}
	for _, held := range holdings {
		busy[held.Agent]++
		c.groups[record.GroupOf(held.Project, held.Scope, held.Group)] = held.Group != ""
	}
	for _, agent := range agents {
		state := api.AgentState{
			ID:        agent.ID,
			Name:      agent.Name,
			Pool:      agent.Pool,
			KeyID:     agent.KeyID,
			Ephemeral: agent.Ephemeral,
			Profile:   convert.ToAPIProfile(agent.Profile),
			Seen:      agent.Seen,
			Why:       whyOffline(agent),
			Busy:      busy[agent.ID],
			Outdated:  isOutdated(agent.Profile),
		}
		state.Online = state.Why == ""
		if state.Online && agent.Status == record.Draining {
			state.Why = "it is draining"
		} else if state.Online {
			state.Why = agent.Profile.Paused
		}
		c.agents = append(c.agents, state)
	}
	return c, errors.Join(agentErr, holdingErr, poolErr)
}

func isOutdated(profile record.Profile) bool {
	return profile.Version != "" && release.IsNewer(version.Release(), profile.Version)
}

// whyOffline is empty for an agent that is online.
func whyOffline(agent record.Agent) string {
	switch {
	case agent.Status == record.Revoked:
		return "it has been revoked"
	case time.Now().After(agent.Expires):
		return "its credential expired on " + stamp(agent.Expires)
	case agent.OfflineReason == "" && time.Since(agent.Seen) > silence:
		return "it has been silent since " + stamp(agent.Seen)
	}
	return agent.OfflineReason
}

// whyWaiting is empty for a job that an agent is about to take.
func (c *census) whyWaiting(j record.QueuedJob) string {
	if c.groups[record.GroupOf(j.Project, j.Scope, j.Group)] {
		return fmt.Sprintf("waiting for another job of the concurrency group %q", j.Group)
	}
	kind := [3]string{j.Project, j.Scope, j.Capabilities}
	reason, known := c.reasons.Load(kind)
	if !known {
		reason = c.whyUnplaced(j)
		c.reasons.Store(kind, reason)
	}
	return reason.(string)
}

func (c *census) whyUnplaced(j record.QueuedJob) string {
	pools := poolsFor(c.pools, j.Project, j.Scope)
	needs := strings.Fields(j.Capabilities)
	if len(pools) == 0 && j.Scope == string(cache.Fork) {
		return "no pool serves the forks of " +
			j.Project + "; an admin makes one with `ingot admin pool set forks --scope fork`"
	} else if len(pools) == 0 {
		return fmt.Sprintf("no pool serves the project %s in the scope %s", j.Project, j.Scope)
	}
	where := "pool " + strings.Join(pools, " or ")
	var closest []string
	var absent *api.AgentState
	anyOnline := false
	anyBusy := false
	for i, agent := range c.agents {
		if !slices.Contains(pools, agent.Pool) {
			continue
		}
		lacks := slices.DeleteFunc(slices.Clone(needs),
			func(need string) bool { return slices.Contains(agent.Profile.Capabilities, need) })
		switch {
		case len(lacks) == 0 && agent.Why == "" && agent.Busy < agent.Profile.Slots:
			return ""
		case len(lacks) == 0 && agent.Why == "":
			anyBusy = true
		case len(lacks) == 0 && (absent == nil || agent.Online || !absent.Online && agent.Seen.After(absent.Seen)):
			absent = &c.agents[i]
		case len(lacks) > 0 && agent.Online && (!anyOnline || len(lacks) < len(closest)):
			anyOnline = true
			closest = lacks
		}
	}
	reason := "no agent in " + where + " is online"
	switch {
	case anyBusy:
		return "waiting for a free slot in " + where
	case absent != nil && absent.Online:
		return fmt.Sprintf("agent %s could run it, but %s", absent.Name, absent.Why)
	case anyOnline:
		reason = fmt.Sprintf("no online agent in %s has %s", where, strings.Join(closest, " and "))
	}
	if absent != nil {
		reason += fmt.Sprintf("; agent %s could run it, but %s", absent.Name, cmp.Or(absent.Why, "is offline"))
	}
	return reason
}
