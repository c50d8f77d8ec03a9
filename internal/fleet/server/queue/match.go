package queue

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

// poller is an agent that waits for a job.
type poller struct {
	agent record.Agent
	// answer gets one value once the poller has been taken from the matcher. That is nil if it has got no job.
	answer chan *claim
	// busy is the number of jobs that the agent has. Only matcher.match uses it.
	busy int
}

func newPoller(agent record.Agent) *poller {
	return &poller{agent: agent, answer: make(chan *claim, 1)}
}

// claim is a job that has been matched with a poller, but may not be leased yet.
type claim struct {
	job    record.QueuedJob
	poller *poller
	// credential is that of the job's lease. It is empty until the database has granted the lease.
	credential string
}

// matcher holds the agents that are polling this replica, and decides which of them gets which job.
// It does no I/O, and is safe for concurrent use.
type matcher struct {
	mu sync.Mutex
	// pollers holds the pollers by the IDs of their agents.
	pollers map[string]*poller
	// matches counts the jobs that have been matched. lastMatch holds that count as of each project's last job.
	matches   int
	lastMatch map[string]int
}

func newMatcher() *matcher {
	return &matcher{pollers: map[string]*poller{}, lastMatch: map[string]int{}}
}

// add lets a poller wait for a job. It ends an earlier poll of the same agent.
func (m *matcher) add(p *poller) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.pollers[p.agent.ID]; earlier != nil {
		earlier.answer <- nil
	}
	m.pollers[p.agent.ID] = p
}

// withdraw ends a poller's wait. If the poller has just been matched, withdraw waits for that claim and returns it.
func (m *matcher) withdraw(p *poller) *claim {
	m.mu.Lock()
	if m.pollers[p.agent.ID] == p {
		delete(m.pollers, p.agent.ID)
		p.answer <- nil
	}
	m.mu.Unlock()
	return <-p.answer
}

func (m *matcher) count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.pollers)
}

// match pairs waiting jobs with pollers, and takes those pollers out. The caller must answer each of them.
// The jobs of one project go in the order in which they are given.
func (m *matcher) match(waiting []record.QueuedJob, usedSlots []record.BusySlot, pools []record.Pool) []*claim {
	m.mu.Lock()
	defer m.mu.Unlock()

	queues := map[string][]record.QueuedJob{}
	for _, queued := range waiting {
		queues[queued.Project] = append(queues[queued.Project], queued)
	}
	for _, p := range m.pollers {
		p.busy = 0
	}
	running := map[string]int{}
	heldGroups := map[record.ConcurrencyGroup]bool{}
	for _, slot := range usedSlots {
		running[slot.Project]++
		heldGroups[record.GroupOf(slot.Project, slot.Scope, slot.Group)] = true
		if p := m.pollers[slot.Agent]; p != nil {
			p.busy++
		}
	}

	var claims []*claim
	hasNoPoller := map[jobKind]bool{}
	for len(queues) > 0 && len(m.pollers) > 0 {
		next := m.takeNext(queues, running)
		group := record.GroupOf(next.Project, next.Scope, next.Group)
		if hasNoPoller[kindOf(next)] || (next.Group != "" && heldGroups[group]) {
			continue
		}
		p := m.bestPoller(next, pools)
		if p == nil {
			hasNoPoller[kindOf(next)] = true
			continue
		}

		delete(m.pollers, p.agent.ID)
		m.matches++
		m.lastMatch[next.Project] = m.matches
		running[next.Project]++
		heldGroups[group] = true
		claims = append(claims, &claim{job: next, poller: p})
	}
	return claims
}

// takeNext removes the first job from the queue of the project that has the fewest jobs running.
// Among equals, it chooses the project that has gone longest without a match, and then the oldest job.
func (m *matcher) takeNext(queues map[string][]record.QueuedJob, running map[string]int) record.QueuedJob {
	project := slices.MinFunc(slices.Collect(maps.Keys(queues)), func(a, b string) int {
		return cmp.Or(
			cmp.Compare(running[a], running[b]),
			cmp.Compare(m.lastMatch[a], m.lastMatch[b]),
			queues[a][0].Queued.Compare(queues[b][0].Queued),
		)
	})
	next := queues[project][0]
	queues[project] = queues[project][1:]
	if len(queues[project]) == 0 {
		delete(queues, project)
	}
	return next
}

// bestPoller returns the poller that is to get a job, or nil if none can take it. It prefers the agent that last ran
// a job of this name, as its caches are warm.
func (m *matcher) bestPoller(queued record.QueuedJob, pools []record.Pool) *poller {
	capabilities := strings.Fields(queued.Capabilities)
	serving := poolsServing(pools, queued.Project, queued.Scope)
	if warm := m.pollers[queued.LastAgent]; warm != nil && warm.canTake(serving, capabilities) {
		return warm
	}
	var best *poller
	for _, p := range m.pollers {
		if (best == nil || p.isBetterThan(best)) && p.canTake(serving, capabilities) {
			best = p
		}
	}
	return best
}

// canTake reports whether the agent has a free slot, is in one of the given pools, and has all the given capabilities.
func (p *poller) canTake(pools, capabilities []string) bool {
	if p.busy >= p.agent.Profile.Slots || !slices.Contains(pools, p.agent.Pool) {
		return false
	}
	for _, capability := range capabilities {
		if !slices.Contains(p.agent.Profile.Capabilities, capability) {
			return false
		}
	}
	return true
}

// isBetterThan prefers the agent with the smaller share of its slots in use, and then the one with the fewest
// capabilities, which leaves versatile agents free for other jobs.
func (p *poller) isBetterThan(other *poller) bool {
	// These are the two shares, with a common denominator.
	load := p.busy * other.agent.Profile.Slots
	otherLoad := other.busy * p.agent.Profile.Slots
	if load != otherLoad {
		return load < otherLoad
	}
	return len(p.agent.Profile.Capabilities) < len(other.agent.Profile.Capabilities)
}
