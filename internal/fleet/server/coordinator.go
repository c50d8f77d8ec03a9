package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// coordinator drives one run through the engine, for as long as this replica is
// in charge of it. It repairs nothing: when the database or the blobs fail, it
// abandons the run, and the next one starts from what was recorded.
type coordinator struct {
	*Server
	record.PlannedRun
	charge record.RunLease
	// survived is called once the run has shown that it does not kill the replica.
	survived func()
	// life ends when the run is abandoned. The engine's context also ends when it is cancelled.
	life    context.Context
	abandon context.CancelCauseFunc

	scratch    *cas.Store
	registries *images.Store
	project    record.Project
	secrets    atomic.Pointer[runSecrets]
	request    evidence.Request
	attestor   *attest.Attestor
	notebook   *why.Executions
	// earlier holds the ends that were recorded before this charge, and enqueued the jobs that were then in the queue.
	earlier  map[string]record.JobEnd
	enqueued []string

	mu sync.Mutex
	// steps holds the names of the steps of each job that has its turn.
	steps map[string][]string
	// awaited has a place for the end of each job in the queue. Until the engine has ended the job, that is then in delivered.
	awaited   map[string]chan record.Completion
	delivered map[string]record.Completion
	// nodes holds the graph by name, and blocked the jobs that have not passed, or that one of those has kept from running.
	nodes   map[string]record.Node
	blocked map[string]bool
	// lostJob is true once the engine has lost a job on this replica.
	lostJob atomic.Bool
	// pinning orders the changes to Images.
	pinning sync.Mutex
	// shelving holds a once for each blob, as many jobs lack the same ones at the same time.
	shelving sync.Map
}

// carry takes a run to its end with a new coordinator, or returns why that has abandoned it.
// With a verdict, the run ends as lost for that reason, and the engine is not called.
func (s *Server) carry(ctx context.Context, charge record.RunLease, verdict error, survived func()) error {
	c := &coordinator{
		Server: s, charge: charge, survived: survived, earlier: map[string]record.JobEnd{},
		steps: map[string][]string{}, awaited: map[string]chan record.Completion{}, delivered: map[string]record.Completion{},
		nodes: map[string]record.Node{}, blocked: map[string]bool{},
	}
	c.life, c.abandon = context.WithCancelCause(ctx)
	defer c.abandon(nil)
	err := panics.Catch(func() error { return c.drive(verdict) })
	if c.check(err) == nil || panics.Is(err) {
		return err
	}
	return context.Cause(c.life)
}

// alongside does work in a goroutine whose panic abandons the run, and not the process.
func (c *coordinator) alongside(work func()) {
	go func() {
		_ = c.check(panics.Catch(func() error {
			work()
			return nil
		}))
	}()
}

// check abandons the run after a failure of the server's own, and returns it.
func (c *coordinator) check(err error) error {
	if err != nil {
		c.abandon(err)
	}
	return err
}

func (c *coordinator) write(change func(database.Tx) error) error {
	if err := c.life.Err(); err != nil {
		return err
	}
	return c.check(c.db.Write(c.life, change))
}

func (c *coordinator) drive(verdict error) (err error) {
	c.PlannedRun, err = c.db.Runs().WithPlan(c.life, c.charge.Run)
	if err != nil {
		return err
	}
	if err := c.releaseEarlierGroups(); err != nil {
		return err
	}
	// A run that is held comes here only to be cancelled.
	if c.Run.Held {
		return c.conclude(nil, true)
	}
	for _, node := range c.Plan.Graph {
		c.nodes[node.Name] = node
	}
	c.scratch, err = c.blobs.scratchOf(c.Run)
	if err != nil {
		return err
	}
	lease, err := c.scratch.Lease(fmt.Sprint(c.Run.ID, "-", c.charge.Fence))
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, cancel := context.WithCancel(c.life)
	defer cancel()
	if err := c.deliverEnds(cancel); err != nil {
		return err
	}
	c.alongside(c.renew)
	c.alongside(func() { c.watch(cancel) })

	if verdict != nil {
		return c.conclude(verdict, ctx.Err() != nil)
	}
	verdict = c.runEngine(ctx)
	if panics.Is(verdict) {
		return verdict
	}
	// The next coordinator would not know why a job was lost.
	if !c.lostJob.Load() {
		_ = c.checkSpace(verdict)
	}
	if c.life.Err() != nil {
		return c.life.Err()
	}
	// A registry that is away during a takeover must not stop the jobs that are running.
	if verdict != nil && ctx.Err() == nil && !fault.IsMistake(verdict) {
		if left, err := c.db.Queue().UnrecordedJobs(c.life, c.Run.ID); err != nil || len(left) > 0 {
			return errors.Join(verdict, err)
		}
	}
	return c.conclude(verdict, ctx.Err() != nil)
}

func (c *coordinator) renew() {
	for acquitted := false; ; {
		select {
		case <-c.life.Done():
			return
		case <-time.After(c.Lease / 3):
		}
		// A database that has gone silent would hold the call for minutes.
		ctx, cancel := context.WithTimeout(c.life, c.Lease)
		_ = c.check(c.db.RunLeases().Renew(ctx, c.charge, c.Lease))
		if !acquitted && c.hasStartedJobs() {
			acquitted = c.check(c.db.RunLeases().ResetCrashes(ctx, c.charge)) == nil
			c.survived()
		}
		cancel()
	}
}

// hasStartedJobs is true once the engine has read the run's source and images, which is what takes the most memory.
func (c *coordinator) hasStartedJobs() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.steps) > 0
}

// watch passes on the ends of jobs and the run's cancelling, and says why jobs wait.
func (c *coordinator) watch(cancel func()) {
	changed, stop := c.db.Subscribe(database.JobsTopic(c.charge.Run))
	defer stop()
	tick := time.NewTicker(500*time.Millisecond + time.Duration(min(len(c.Plan.JobNames), 500))*10*time.Millisecond)
	said := map[string]string{}
	defer tick.Stop()
	for c.check(c.deliverEnds(cancel)) == nil {
		select {
		case <-c.life.Done():
			return
		case <-changed:
		case <-tick.C:
			_ = c.check(c.explainWaits(said))
		}
	}
}

func (c *coordinator) deliverEnds(cancel func()) error {
	if canceled, err := c.db.Runs().IsCanceled(c.life, c.charge.Run); err != nil {
		return err
	} else if canceled {
		cancel()
	}
	ends, err := c.db.Queue().Completions(c.life, c.charge.Run, func(name string) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.awaited[name] != nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, end := range ends {
		if place := c.awaited[end.Outcome.Name]; place != nil {
			place <- end
			delete(c.awaited, end.Outcome.Name)
		}
	}
	return err
}

// maxWait ends a job for which no agent ever comes.
const maxWait = 24 * time.Hour

func (c *coordinator) explainWaits(said map[string]string) error {
	waiting, err := c.db.Queue().InState(c.life, c.charge.Run, record.Queued)
	if err != nil || len(waiting) == 0 {
		return err
	}
	fleet, err := c.takeCensus(c.life)
	if err != nil {
		return err
	}
	var events []record.Event
	for _, j := range waiting {
		reason := fleet.whyWaiting(j)
		attempt := fmt.Sprint(j.Name, " ", j.Fence)
		if waited := time.Since(j.Queued); waited > maxWait {
			end := record.Completion{
				Outcome: job.Outcome{Status: job.Lost},
				Error:   fmt.Sprintf("job %s has waited for a day: %s", j.Name, reason),
			}
			if err := c.db.Write(c.life, func(tx database.Tx) error { return tx.Queue().Finish(c.life, j, end) }); err != nil &&
				!errors.Is(err, database.ErrFenced) {
				return err
			}
		} else if waited > 250*time.Millisecond && reason != "" && said[attempt] != reason {
			said[attempt] = reason
			events = append(events, record.Event{Kind: record.JobWaiting, Job: j.Name, Text: reason, Slow: true})
		}
	}
	if len(events) == 0 {
		return nil
	}
	return c.write(func(tx database.Tx) error { return tx.Events().Append(c.life, c.charge, events...) })
}

// record takes the engine's events. A job's end is stored before any job that needs it has its turn.
func (c *coordinator) record(event job.Event) {
	switch e := event.(type) {
	case job.Started:
		c.mu.Lock()
		c.steps[e.Job] = e.Steps
		c.mu.Unlock()
		return
	case job.Ended:
		end, delivered := c.noteEnd(e.Outcome)
		if e.Outcome.Status == job.Lost && !delivered {
			// The engine has failed here, and a full disk is the likely cause.
			_ = c.checkSpace(c.space.require())
			c.lostJob.Store(true)
		}
		// One that was cancelled before its turn may still be with an agent from an earlier charge.
		if _, recorded := c.earlier[e.Outcome.Name]; !recorded &&
			(delivered || !slices.Contains(c.enqueued, e.Outcome.Name)) {
			c.recordEnd(end)
		}
		return
	case job.Pulling:
		if e.Done == 0 {
			event = job.Notice{
				Message: fmt.Sprintf("the server is pulling %s (%s)", e.Image, humanize.Bytes(uint64(e.Total))),
			}
		}
	}
	if travelling, travels := api.EventOf(event); travels {
		_ = c.write(func(tx database.Tx) error {
			return tx.Events().Append(c.life, c.charge, convert.ToRecordEvent(travelling))
		})
	}
}

// noteEnd returns a job's end, and whether that has come from the queue.
func (c *coordinator) noteEnd(outcome job.Outcome) (end record.JobEnd, delivered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	completion, delivered := c.delivered[outcome.Name]
	delete(c.delivered, outcome.Name)
	completion.Outcome = outcome
	_, started := c.steps[outcome.Name]
	end = endOf(completion, started)
	c.noteBlocked(end)
	return end, delivered
}

// endOf tells the two kinds of skipping apart. Conditions and needs skip a job before it starts, and only its concurrency group afterwards.
func endOf(completion record.Completion, started bool) record.JobEnd {
	return record.JobEnd{Completion: completion, Overtaken: started && completion.Outcome.Status == job.Skipped}
}

// noteBlocked is called with mu held.
func (c *coordinator) noteBlocked(end record.JobEnd) {
	outcome := end.Outcome
	c.blocked[outcome.Name] = outcome.Status != job.Passed && !outcome.Allowed
	if outcome.Status == job.Skipped && !end.Overtaken {
		c.blocked[outcome.Name] = slices.ContainsFunc(c.nodes[outcome.Name].Needs,
			func(need string) bool { return c.blocked[need] })
	}
}

func (c *coordinator) recordEnd(end record.JobEnd) {
	node := c.nodes[end.Outcome.Name]
	c.mu.Lock()
	blocked := end.Outcome.Status == job.Skipped && c.blocked[node.Name]
	c.mu.Unlock()
	if c.write(func(tx database.Tx) (err error) {
		if node.Environment != "" {
			err = tx.Deployments().EndOpen(c.life, c.Run.ID, node.Name, end.Outcome.Status)
		}
		return cmp.Or(err, tx.Jobs().RecordEnd(c.life, c.charge, end),
			c.herald(&c.PlannedRun).jobEnded(c.life, tx, node, end, blocked))
	}) == nil {
		c.metrics.countEnd(&end.Outcome)
	}
}
