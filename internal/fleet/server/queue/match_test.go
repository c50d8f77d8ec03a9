package queue

import (
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

var everyonesPool = []record.Pool{{Name: DefaultPool, Scopes: defaultScopes}}

func testAgent(id string, slots int, capabilities ...string) record.Agent {
	agent := record.Agent{ID: id, Name: id, Pool: DefaultPool}
	agent.Profile.Slots = slots
	agent.Profile.Capabilities = capabilities
	return agent
}

func testJob(name string) record.QueuedJob {
	return record.QueuedJob{Name: name, Project: "shop", Scope: string(cache.Branch)}
}

func TestMatchChoosesJobsAndAgents(t *testing.T) {
	changed := func(name string, change func(*record.QueuedJob)) record.QueuedJob {
		queued := testJob(name)
		change(&queued)
		return queued
	}
	inGroup := func(queued *record.QueuedJob) { queued.Group = "production" }
	ofBlog := func(queued *record.QueuedJob) { queued.Project = "blog" }
	needingGPU := func(queued *record.QueuedJob) { queued.Capabilities = "gpu" }

	tests := map[string]struct {
		agents  []record.Agent
		waiting []record.QueuedJob
		busy    []record.BusySlot
		// want holds JOB>AGENT for each claim.
		want string
	}{
		"the agent with the least to offer": {
			agents:  []record.Agent{testAgent("rich", 1, "gpu"), testAgent("plain", 1)},
			waiting: []record.QueuedJob{testJob("a")},
			want:    "a>plain",
		},
		"the agent with the smaller share of its slots in use": {
			agents:  []record.Agent{testAgent("small", 2), testAgent("large", 8, "gpu")},
			waiting: []record.QueuedJob{testJob("a")},
			busy:    []record.BusySlot{{Agent: "small"}, {Agent: "large"}, {Agent: "large"}},
			want:    "a>large",
		},
		"the agent that last ran the job": {
			agents:  []record.Agent{testAgent("rich", 1, "gpu"), testAgent("plain", 1)},
			waiting: []record.QueuedJob{changed("a", func(queued *record.QueuedJob) { queued.LastAgent = "rich" })},
			want:    "a>rich",
		},
		"no agent without a free slot": {
			agents:  []record.Agent{testAgent("full", 1)},
			waiting: []record.QueuedJob{testJob("a")},
			busy:    []record.BusySlot{{Agent: "full"}},
		},
		"no agent of the default pool for a fork": {
			agents:  []record.Agent{testAgent("plain", 1)},
			waiting: []record.QueuedJob{changed("a", func(queued *record.QueuedJob) { queued.Scope = "fork" })},
		},
		"a later job where no agent fits the first": {
			agents:  []record.Agent{testAgent("plain", 1)},
			waiting: []record.QueuedJob{changed("a", needingGPU), testJob("b")},
			want:    "b>plain",
		},
		"one job of a concurrency group": {
			agents:  []record.Agent{testAgent("rich", 1, "gpu"), testAgent("plain", 1)},
			waiting: []record.QueuedJob{changed("a", inGroup), changed("b", inGroup)},
			want:    "a>plain",
		},
		"no job of a group that a trusted run holds": {
			agents:  []record.Agent{testAgent("plain", 1)},
			waiting: []record.QueuedJob{changed("a", inGroup)},
			busy:    []record.BusySlot{{Project: "shop", Scope: "trusted", Group: "production"}},
		},
		"the project with fewer jobs running": {
			agents:  []record.Agent{testAgent("plain", 1)},
			waiting: []record.QueuedJob{testJob("a"), changed("b", ofBlog)},
			busy:    []record.BusySlot{{Project: "shop"}},
			want:    "b>plain",
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			m := newMatcher()
			for _, agent := range test.agents {
				m.add(newPoller(agent))
			}
			var got []string
			for _, matched := range m.match(test.waiting, test.busy, everyonesPool) {
				got = append(got, matched.job.Name+">"+matched.poller.agent.ID)
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
			if left := m.count(); left != len(test.agents)-len(got) {
				t.Errorf("%d pollers are left", left)
			}
		})
	}
}
