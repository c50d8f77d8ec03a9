package server

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

// perKind is how many jobs with the same needs one round looks at.
const perKind = 32

// dispatcher deals the queue out to the agents that are polling this replica.
type dispatcher struct {
	mu      sync.Mutex
	pollers map[string]*poller
	// served holds the turn at which each project last had a job dealt. Only the round uses it.
	served map[string]int
	turn   int
}

// poller is an agent that waits for a job.
type poller struct {
	record.Agent
	// claimed gets a value once the poller has been taken from the dispatcher. It is nil if that came to nothing.
	claimed chan *claim
	busy    int
}

// claim is a job that has been leased, and the credential for it.
type claim struct {
	job        record.QueuedJob
	credential string
	to         *poller
}

func (d *dispatcher) add(p *poller) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pollers == nil {
		d.pollers = map[string]*poller{}
	}
	if earlier := d.pollers[p.ID]; earlier != nil {
		earlier.claimed <- nil
	}
	d.pollers[p.ID] = p
}

// withdraw returns the claim that a poller got just before, if any.
func (d *dispatcher) withdraw(p *poller) *claim {
	d.mu.Lock()
	if d.pollers[p.ID] == p {
		delete(d.pollers, p.ID)
		p.claimed <- nil
	}
	d.mu.Unlock()
	return <-p.claimed
}

func (d *dispatcher) isIdle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.pollers) == 0
}

func hasAll(capabilities []string, needs []string) bool {
	return !slices.ContainsFunc(needs, func(need string) bool { return !slices.Contains(capabilities, need) })
}

// best prefers the warm agent, then the least busy, and then the one with the least to offer other jobs.
func (d *dispatcher) best(j record.QueuedJob, pools []record.Pool) (best *poller) {
	needs := strings.Fields(j.Capabilities)
	serving := poolsFor(pools, j.Project, j.Scope)
	fits := func(p *poller) bool {
		return p != nil &&
			p.busy < p.Profile.Slots && slices.Contains(serving, p.Pool) && hasAll(p.Profile.Capabilities, needs)
	}
	if warm := d.pollers[j.LastAgent]; fits(warm) {
		return warm
	}
	for _, p := range d.pollers {
		if (best == nil || cmp.Or(cmp.Compare(p.busy*best.Profile.Slots, best.busy*p.Profile.Slots),
			cmp.Compare(len(p.Profile.Capabilities), len(best.Profile.Capabilities))) < 0) && fits(p) {
			best = p
		}
	}
	return best
}

func poolsFor(pools []record.Pool, project, scope string) (names []string) {
	for _, pool := range pools {
		if serves(pool, project, scope) {
			names = append(names, pool.Name)
		}
	}
	return names
}

// match takes the pollers that are to get a job. The project with the fewest jobs
// running goes first, and among equals the one that has waited longest for its turn.
func (d *dispatcher) match(waiting []record.QueuedJob, holdings []record.BusySlot, pools []record.Pool) (claims []*claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	queues := map[string][]record.QueuedJob{}
	running := map[string]int{}
	groups := map[record.ConcurrencyGroup]bool{}
	for _, j := range waiting {
		queues[j.Project] = append(queues[j.Project], j)
	}
	for _, p := range d.pollers {
		p.busy = 0
	}
	for _, held := range holdings {
		running[held.Project]++
		groups[record.GroupOf(held.Project, held.Scope, held.Group)] = true
		if p := d.pollers[held.Agent]; p != nil {
			p.busy++
		}
	}
	if d.served == nil {
		d.served = map[string]int{}
	}
	unplaceable := map[[3]string]bool{}
	for len(queues) > 0 && len(d.pollers) > 0 {
		project := slices.MinFunc(slices.Collect(maps.Keys(queues)), func(a, b string) int {
			return cmp.Or(cmp.Compare(running[a], running[b]), cmp.Compare(d.served[a], d.served[b]),
				queues[a][0].Queued.Compare(queues[b][0].Queued))
		})
		j := queues[project][0]
		queues[project] = queues[project][1:]
		if len(queues[project]) == 0 {
			delete(queues, project)
		}
		kind := [3]string{project, j.Scope, j.Capabilities}
		group := record.GroupOf(project, j.Scope, j.Group)
		if unplaceable[kind] || j.Group != "" && groups[group] {
			continue
		}
		p := d.best(j, pools)
		unplaceable[kind] = p == nil
		if p != nil {
			delete(d.pollers, p.ID)
			d.turn++
			running[project]++
			d.served[project] = d.turn
			groups[group] = true
			claims = append(claims, &claim{job: j, to: p})
		}
	}
	return claims
}

func (s *Server) dispatch(ctx context.Context) {
	changed, stop := s.db.Subscribe(database.QueueTopic)
	defer stop()
	s.every(ctx, time.Second, changed, "dispatch", func() error {
		// Pollers wait for the round, which a silent database would hold for minutes.
		ctx, cancel := context.WithTimeout(ctx, s.Lease)
		defer cancel()
		return s.deal(ctx)
	})
}

func (s *Server) deal(ctx context.Context) error {
	// Each poller that comes asks for a round.
	if s.dispatcher.isIdle() {
		return nil
	}
	waiting, err := s.db.Queue().Waiting(ctx, perKind)
	if err != nil || len(waiting) == 0 {
		return err
	}
	holdings, err := s.db.Queue().BusySlots(ctx)
	if err != nil {
		return err
	}
	pools, err := s.db.Pools().List(ctx)
	if err != nil {
		return err
	}
	var plain []*claim
	for _, c := range s.dispatcher.match(waiting, holdings, pools) {
		// Another replica may win the group, which fails the whole transaction.
		if c.job.Group != "" {
			err = errors.Join(err, s.lease(ctx, c))
		} else {
			plain = append(plain, c)
		}
	}
	if len(plain) >= perKind {
		s.db.Wake(database.QueueTopic)
	}
	return errors.Join(err, s.lease(ctx, plain...))
}

// lease makes claims good in one transaction, and answers each poller.
func (s *Server) lease(ctx context.Context, claims ...*claim) error {
	if len(claims) == 0 {
		return nil
	}
	err := s.db.Write(ctx, func(tx database.Tx) error {
		for _, c := range claims {
			if err := s.leaseOne(ctx, tx, c); err != nil && !errors.Is(err, database.ErrNotFound) {
				return err
			}
		}
		return nil
	})
	for _, c := range claims {
		if err == nil && c.credential != "" {
			s.metrics.waits.Observe(time.Since(c.job.Queued).Seconds())
			c.to.claimed <- c
		} else {
			c.to.claimed <- nil
		}
	}
	return err
}

func (s *Server) leaseOne(ctx context.Context, tx database.Tx, c *claim) (err error) {
	credential, hash := newCredential(jobPrefix)
	c.job, err = tx.JobLeases().Take(ctx, c.job.ID, c.to.ID, hash, s.Lease)
	if err != nil {
		return err
	}
	if c.job.Group != "" {
		if newer, err := tx.Groups().Enter(ctx, c.job); err != nil {
			return err
		} else if newer != "" {
			return tx.Queue().Finish(ctx, c.job, record.Completion{Outcome: cache.Overtaken(newer, c.job.Group)})
		}
	}
	c.credential = credential
	if c.to.Ephemeral {
		return tx.Agents().SetStatus(ctx, c.to.ID, record.Draining)
	}
	return nil
}
