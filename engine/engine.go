// Package engine runs the jobs of a Plan. It resolves each job to a Spec, asks
// the cache for a result, and hands what is left to a runner.
package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Options describes one run.
type Options struct {
	// ID names the run. The caller holds a lease on Blobs until it has done
	// with the outcomes.
	ID string
	// Jobs is in a Plan's order, and holds every job that one of them needs.
	Jobs      []*pipeline.Job
	Source    *source.Tree
	Namespace cache.Namespace
	// Secrets holds a value for each secret of the jobs that is not optional.
	Secrets map[string]string
	Lock    *images.Lock
	// Platform is that of the jobs that name none. It defaults to the lock's, and then the host's.
	Platform string
	NoCache  bool

	Home   home.Home
	Config home.Config
	Blobs  *cas.Store
	Images *images.Store
	// Events is called by one goroutine at a time.
	Events func(job.Event)
}

// run is the state of one call of Run.
type run struct {
	Options
	runner *runner.Runner
	cache  *cache.Cache
	jobs   []*jobRun
	byName map[string]*jobRun
	frozen frozenSource
	events sync.Mutex
}

// jobRun is one job's part of a run.
type jobRun struct {
	*pipeline.Job
	// depth is the length of the longest chain of needs that leads to the job.
	depth   int
	image   *image
	sources []sourceSet
	// foreseen is set where the job was found cached before anything ran.
	foreseen *job.Result
	outcome  job.Outcome
}

// Run returns an outcome for each job, in order. A job that fails is not an
// error; an error means that the infrastructure failed or the context ended.
func Run(ctx context.Context, options Options) ([]job.Outcome, error) {
	r := &run{Options: options, cache: cache.New(options.Blobs, options.Namespace), byName: map[string]*jobRun{}}
	r.runner = &runner.Runner{
		Run: r.ID, Blobs: r.Blobs, Cache: r.cache, NoCache: r.NoCache, Events: r.emit,
		Secrets: r.Secrets, Masked: secret.Masked(slices.Collect(maps.Values(r.Secrets))),
	}
	for _, planned := range r.Jobs {
		j := &jobRun{Job: planned, outcome: job.Outcome{Name: planned.Name, Status: job.Skipped}}
		for _, need := range j.Needs {
			j.depth = max(j.depth, r.byName[need.Job].depth+1)
		}
		r.jobs, r.byName[j.Name] = append(r.jobs, j), j
	}

	err := r.prepare(ctx)
	if err == nil && slices.ContainsFunc(r.jobs, func(j *jobRun) bool { return j.foreseen == nil }) {
		r.runner.Daemon, err = daemon.Connect(ctx, daemon.Options{
			Home: r.Home, DiskBudget: r.Config.DiskBudget, Notice: func(message string) { r.emit(job.Notice{Message: message}) },
		})
	}
	if err == nil {
		err = r.dispatch(ctx)
	}
	if client := r.runner.Daemon; client != nil {
		// Whatever this misses, the daemon removes soon after the run has left.
		if len(r.Secrets) > 0 && ctx.Err() == nil {
			_ = client.Discard(ctx)
		}
		client.Close()
	}

	outcomes := make([]job.Outcome, len(r.jobs))
	for i, j := range r.jobs {
		outcomes[i] = j.completed()
	}
	return outcomes, cmp.Or(ctx.Err(), err)
}

func (r *run) emit(event job.Event) {
	r.events.Lock()
	defer r.events.Unlock()
	r.Events(event)
}

// dispatch gives each job its turn, and returns the first error.
func (r *run) dispatch(ctx context.Context) (first error) {
	nodes := make([]schedule.Node, len(r.jobs))
	for i, j := range r.jobs {
		nodes[i].Name = j.Name
		for _, need := range j.Needs {
			nodes[i].Needs = append(nodes[i].Needs, need.Job)
		}
	}
	type ending struct {
		job *jobRun
		err error
	}
	turns, endings := schedule.New(nodes), make(chan ending)
	for running := 0; ; running-- {
		for ; running < r.Config.Parallel; running++ {
			turn, ready := turns.Next()
			if !ready {
				break
			}
			go func() {
				j := r.byName[turn.Job]
				endings <- ending{j, r.takeTurn(ctx, j, turn)}
			}()
		}
		if running == 0 {
			return first
		}
		ended := <-endings
		first = cmp.Or(first, ended.err)
		turns.End(ended.job.Name, ended.job.outcome.Status)
	}
}

// takeTurn sets the job's outcome.
func (r *run) takeTurn(ctx context.Context, j *jobRun, turn schedule.Turn) (err error) {
	switch {
	case ctx.Err() != nil:
		j.outcome.Status = job.Canceled
	case turn.Skip != "":
		j.outcome.Why = []string{turn.Skip}
	default:
		started := job.Started{Job: j.Name}
		for _, step := range j.Steps {
			started.Steps = append(started.Steps, step.Name)
		}
		r.emit(started)
		begin := time.Now()
		j.outcome, err = r.produce(ctx, j)
		j.outcome.Name, j.outcome.Duration = j.Name, time.Since(begin)
		if err != nil {
			j.outcome.Status, j.outcome.Failure = job.Lost, nil
			if ctx.Err() != nil {
				j.outcome.Status = job.Canceled
			}
		}
	}
	r.emit(job.Ended{Outcome: j.completed()})
	return err
}

// produce finds the job's result in the cache, or else executes the job.
func (r *run) produce(ctx context.Context, j *jobRun) (job.Outcome, error) {
	// The key cannot stand in for this check: it does not say which need needs which.
	if failure, err := r.findClash(j); failure != nil || err != nil {
		return job.Outcome{Status: job.Failed, Failure: failure}, err
	}
	if j.foreseen != nil {
		return r.runner.Replay(ctx, j.Name, j.foreseen)
	}
	spec := r.spec(j)
	result, why := r.lookup(spec)
	if result != nil {
		return r.runner.Replay(ctx, j.Name, result)
	}
	outcome := job.Outcome{Result: job.Result{Key: spec.Key()}}
	err := j.image.pull(ctx, r)
	if err == nil {
		outcome, err = r.runner.Execute(ctx, runner.Task{Spec: spec, Archives: r.frozen.archives, Source: r.frozen.whole})
	}
	outcome.Why = []string{why}
	return outcome, err
}

func (r *run) lookup(spec *job.Spec) (result *job.Result, why string) {
	if r.NoCache {
		return nil, "--no-cache was given"
	}
	return r.cache.Lookup(spec)
}

// completed returns the outcome with the steps that never had their turn.
func (j *jobRun) completed() job.Outcome {
	outcome := j.outcome
	outcome.Result.Steps = slices.Clone(outcome.Result.Steps)
	for _, step := range j.Steps[len(outcome.Result.Steps):] {
		outcome.Result.Steps = append(outcome.Result.Steps, job.StepResult{Name: step.Name, Status: job.Skipped})
	}
	return outcome
}
