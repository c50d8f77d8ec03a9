// Package engine runs the jobs of a Plan. It resolves each job to a Spec, asks
// the cache for a result, and hands what is left to a runner.
package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/selector"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Options describes one run.
type Options struct {
	// ID names the run. The caller holds a lease on Blobs until it has done with the outcomes.
	ID string
	// Arrival is the run's place in concurrency groups, unless it has a Fleet.
	Arrival cache.Arrival
	Plan    *pipeline.Plan
	// Jobs comes from the Plan's Bind.
	Jobs   []*pipeline.Job
	Source *source.Tree
	// Vars holds those that the jobs were bound with. A Fleet knows them itself.
	Vars map[string]string
	// History is called once, if a job asks for .git.
	History   func() (History, error)
	Namespace cache.Namespace
	// Secrets holds a value for each secret of the jobs that is not optional.
	Secrets  map[string]string
	SSHAgent string
	Lock     *images.Lock
	// Locked refuses an image that the lock lacks.
	Locked bool
	// Platform is that of the jobs that name none. It defaults to the lock's, and then the host's.
	Platform string
	NoCache  bool
	// Cold starts with empty cache mounts. It comes with NoCache, as a job that is reused mounts nothing.
	Cold bool
	// Push lets builds be pushed.
	Push bool
	// Terminal gets a shell in each step that fails, unless it is nil.
	Terminal sandbox.Terminal
	// Shell names a job that opens a shell on Terminal instead of running. No other job then does.
	Shell string
	// Abort kills the jobs of a cancelled run when it ends, so that they do not clean up. It may be nil.
	Abort context.Context
	// Session may be nil.
	Session *Session
	// Shared may be nil.
	Shared *shared.Cache
	// Attestor signs each execution, and decides which results have the evidence to be reused. It may be nil.
	Attestor *attest.Attestor
	// Rebuild, unless it is nil, makes the run one that reuses and stores nothing. It
	// holds the outcomes that stand in for the jobs that are left out, which have a Skip.
	Rebuild map[string]job.Outcome
	// Done holds the outcomes that stand from an earlier attempt at this run; see Repairable.
	Done map[string]job.Outcome
	// Fleet is nil unless agents execute the jobs.
	Fleet Fleet

	Home   home.Home
	Config home.Config
	// Hosts is empty for the home's own daemon.
	Hosts  []home.Host
	Blobs  *cas.Store
	Images *images.Store
	// Events is called by one goroutine at a time.
	Events func(job.Event)
}

// run is the state of one call of Run.
type run struct {
	Options
	// life is the context of what jobs share, which in a Session outlasts the call.
	life      context.Context
	flights   sync.WaitGroup
	uploads   *shared.Uploads
	sandboxes *selector.Selector
	cache     *cache.Cache
	notebook  *why.Notebook
	// executes is true if some job is sure to.
	executes bool
	// hasGroups is true if some job may be in a concurrency group.
	hasGroups bool
	jobs      []*jobRun
	byName    map[string]*jobRun
	images    imageSet
	frozen    frozenSource
	events    sync.Mutex

	connecting sync.Once
	pool       *hosts.Pool
}

// jobRun is one job's part of a run.
type jobRun struct {
	*pipeline.Job
	// depth is the length of the longest chain of needs that leads to the job.
	depth int
	files jobFiles
	// readsNeeds is true where some of its values wait for its needs.
	readsNeeds bool
	// settled is true where the outcome was known before anything ran.
	settled bool
	// began is when it had its turn, or after a wait for approval when that ended.
	began time.Time
	// refused is true where the Fleet has not admitted it.
	refused bool
	// foreseen is set where the job was found cached before anything ran.
	foreseen *job.Result
	// flight is set where an execution of the Session stands for the job.
	flight *flight
	// expected is how long the job is likely to take, or 0 if it starts nothing.
	expected time.Duration
	// ahead is the length of the longest path that begins with the job.
	ahead      time.Duration
	prediction prediction
	// outcome is what the job's dependants read. Until the run begins, it is a forecast.
	outcome job.Outcome
}

func newRun(ctx context.Context, options Options) *run {
	r := &run{
		Options: options, life: ctx, byName: map[string]*jobRun{},
		cache: cache.New(options.Blobs, options.Namespace), notebook: why.Open(options.Blobs, options.Namespace),
	}
	if r.Fleet != nil {
		r.notebook = r.Fleet.Notebook()
	}
	if r.Session != nil {
		r.Session.mu.Lock()
		r.life = r.Session.ctx
		r.Session.latest = r.Arrival
		r.Session.mu.Unlock()
	}
	r.uploads = shared.NewUploads(r.life)
	r.sandboxes = selector.New(r.life, r.uploads)
	for _, planned := range r.Jobs {
		j := &jobRun{Job: planned, readsNeeds: planned.Deferred}
		for _, need := range j.Needs {
			j.depth = max(j.depth, r.byName[need.Job].depth+1)
		}
		r.hasGroups = r.hasGroups || j.Concurrency != "" || j.Deferred
		r.jobs = append(r.jobs, j)
		r.byName[j.Name] = j
	}
	return r
}

// Run returns an outcome for each job, in order. A job that fails is not an
// error; an error means that the infrastructure failed or the context ended, or is an IncompleteError.
func Run(ctx context.Context, options Options) ([]job.Outcome, error) {
	r := newRun(ctx, options)
	err := r.prepare(ctx, r.freezeUnsettled)
	for _, j := range r.jobs {
		j.outcome = job.Outcome{Name: j.Name, Status: job.Skipped}
	}
	if err == nil && r.Attestor != nil {
		r.Attestor.Begin(r.platformOf(&pipeline.Job{}))
	}
	if err == nil {
		r.cancelFlights(func(name string) bool { return r.isObsolete(ctx, name) })
	}
	// A daemon that cannot start is one message, and not one for each job.
	if err == nil && r.executes && r.Fleet == nil {
		err = r.checkHosts()
	}
	if err == nil {
		err = r.dispatch(ctx)
	}
	if ctx.Err() == nil {
		r.cancelFlights(func(string) bool { return err == nil })
	}
	if ctx.Err() == nil && err == nil {
		err = r.checkOvertaken()
	}
	if ctx.Err() == nil && (r.Session == nil || r.Session.Idle()) {
		r.finishUploads()
	}
	r.events.Lock()
	r.Events = func(job.Event) {}
	r.events.Unlock()
	if r.Session != nil && ctx.Err() != nil {
		r.Session.lingering.Go(r.leave)
	} else {
		r.leave()
	}

	outcomes := make([]job.Outcome, len(r.jobs))
	for i, j := range r.jobs {
		outcomes[i] = r.completed(j)
	}
	return outcomes, cmp.Or(ctx.Err(), err)
}

// Repairable reports whether an error is the loss of a blob, which another attempt at the run makes afresh.
func Repairable(err error) bool {
	return errors.Is(err, cas.ErrDamaged) || errors.Is(err, shared.ErrWithdrawn)
}

func (r *run) leave() {
	r.flights.Wait()
	r.uploads.Finish()
	r.sandboxes.Release()
	if r.pool != nil {
		r.pool.Close(r.life, len(r.Secrets) > 0 || r.Rebuild != nil)
	}
	if r.life.Err() == nil && (r.pool != nil || r.Shared != nil) {
		r.trimStore()
	}
}

func (r *run) emit(event job.Event) {
	r.events.Lock()
	defer r.events.Unlock()
	r.Events(event)
}

func (r *run) notice(message string) { r.emit(job.Notice{Message: message}) }

func (r *run) newSchedule() *schedule.Schedule {
	nodes := make([]schedule.Node, len(r.jobs))
	for i, j := range r.jobs {
		nodes[i] = schedule.Node{
			Name:     j.Name,
			When:     job.When(j.When),
			Skip:     j.Skip,
			Expected: j.expected,
			Needs:    make([]schedule.Need, len(j.Needs)),
		}
		for k, need := range j.Needs {
			nodes[i].Needs[k] = schedule.Need{Job: need.Job, Optional: need.Optional}
		}
	}
	return schedule.New(nodes)
}

// dispatch gives each job its turn, and returns the first error.
func (r *run) dispatch(ctx context.Context) (first error) {
	type ended struct {
		name   string
		ending schedule.Ending
		err    error
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	turns := r.newSchedule()
	endings := make(chan ended)
	for running := 0; ; running-- {
		// A job that runs after a failure must not take this for one.
		for ; running < r.Config.Parallel && !Repairable(first); running++ {
			turn, ready := turns.Next()
			if !ready {
				break
			}
			go func() {
				ending, err := r.takeTurnSafely(ctx, r.byName[turn.Job], turn)
				endings <- ended{turn.Job, ending, err}
			}()
		}
		if running == 0 {
			return first
		}
		last := <-endings
		first = cmp.Or(first, last.err)
		// After a panic, what the jobs share is in no known state. No other error must hide it.
		if panics.Is(last.err) && !panics.Is(first) {
			first = last.err
		}
		if panics.Is(first) {
			stop()
		}
		turns.End(last.name, last.ending)
	}
}

// completed returns the outcome with the steps that never had their turn.
func (r *run) completed(j *jobRun) job.Outcome {
	outcome := j.outcome
	if _, standsIn := r.Rebuild[j.Name]; standsIn {
		outcome = job.Outcome{Name: j.Name, Status: job.Skipped, Why: []string{j.Skip}}
	}
	outcome.Result.Steps = slices.Clone(outcome.Result.Steps)
	for _, step := range j.Steps[len(outcome.Result.Steps):] {
		outcome.Result.Steps = append(outcome.Result.Steps, job.StepResult{Name: step.Name, Status: job.Skipped})
	}
	return outcome
}
