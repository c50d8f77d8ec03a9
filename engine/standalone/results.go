package standalone

import (
	"context"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/job"
)

// results is the engine.Results in the home's store and in the shared cache.
type results struct {
	options *Options
	// cache holds the results of the run's own scope.
	cache      *cache.Cache
	executions *why.Executions
	uploads    *shared.Uploads
	newRunner  func(emit func(job.Event)) *runner.Runner
}

// StandIn finds nothing, as a run without a server always starts from its beginning.
func (*results) StandIn(string) (engine.StandIn, bool) { return engine.StandIn{}, false }

// Lookup looks in the run's own scope, then among the project's trusted results, and then in the shared cache.
// The reason for a miss is always that of the run's own scope.
func (r *results) Lookup(ctx context.Context, spec *job.Spec, accept func(*job.Result) bool) (*job.Result, string) {
	result, reason := r.cache.Lookup(spec)
	if result != nil && accept(result) {
		return result, ""
	}
	key := spec.Key()
	// Once a job has failed here, an older pass from the trusted scope or the shared cache must not be reused.
	if spec.AlwaysRunning() != nil || r.cache.IsForgotten(key) {
		return nil, reason
	}

	if namespace := r.options.Namespace; namespace.Scope != cache.Trusted {
		result, _ = cache.New(r.options.Blobs, namespace.Trusted()).Lookup(spec)
		if result != nil && accept(result) {
			return result, ""
		}
	}

	if sharedCache := r.options.Shared; sharedCache != nil {
		isUsable := func(result *job.Result) bool {
			if cache.Adapt(spec, result) != "" {
				return false
			}
			return sharedCache.Fetch(ctx, "a result", result.Evidence...) && accept(result)
		}
		result = sharedCache.Result(ctx, key, isUsable)
		if result != nil {
			return result, ""
		}
	}
	return nil, reason
}

// Reuse replays the result's logs. It also uploads a result that the shared cache lacks, as the result may have been
// stored before there was a shared cache, or while that was down.
func (r *results) Reuse(
	ctx context.Context,
	spec *job.Spec,
	result *job.Result,
	emit func(job.Event),
) (job.Outcome, error) {
	if r.options.Shared.Writable() && !r.options.Shared.HasLocalCopy(spec.Key()) {
		r.upload(spec)
	}
	return r.newRunner(emit).Replay(ctx, spec, result)
}

// Record notes an execution for later explanations, and uploads its result when it ends.
func (r *results) Record(description *why.Description) func(*job.Outcome) {
	end := r.executions.Begin(r.options.ID, description)
	return func(outcome *job.Outcome) {
		end(outcome)
		if r.options.Shared.Writable() {
			r.upload(description.Spec)
		}
	}
}

// upload starts to send a job's result to the shared cache, if the run's own scope has stored one.
func (r *results) upload(spec *job.Spec) {
	result, _ := r.cache.Lookup(spec)
	if result == nil {
		return
	}
	r.uploads.Go(func(ctx context.Context) { r.options.Shared.PutResult(ctx, spec.Name, *result) })
}

// finishUploads waits for the run's uploads. It returns a line for the user on what has been sent, or "".
func (r *results) finishUploads() string {
	r.uploads.Finish()
	if r.options.Shared == nil {
		return ""
	}
	return r.options.Shared.TakeUploadSummary()
}
