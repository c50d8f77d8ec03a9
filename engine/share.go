package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// lookup looks in the run's own scope, then among the trusted results, and then
// in the shared cache. unvouched is true if it has passed one over for its evidence.
func (r *run) lookup(ctx context.Context, spec *job.Spec) (result *job.Result, why string, unvouched bool) {
	switch {
	case spec.Name == r.Shell:
		return nil, "a shell was asked for", false
	case r.Rebuild != nil:
		return nil, "it is being reproduced", false
	case r.Cold:
		return nil, "--cold was given", false
	case r.NoCache:
		return nil, "--no-cache was given", false
	}
	vouched := func(result *job.Result) bool {
		objection := r.objection(result)
		if objection != "" {
			why = objection
			unvouched = true
		}
		return objection == ""
	}
	if r.Fleet != nil {
		result, reason := r.Fleet.Lookup(spec, vouched)
		return result, cmp.Or(why, reason), unvouched && result == nil
	}
	result, why = r.cache.Lookup(spec)
	if result != nil && vouched(result) {
		return result, "", false
	}
	key := spec.Key()
	// An old pass must not come back from elsewhere after the job has failed here.
	if spec.AlwaysRunning() != nil || r.cache.IsForgotten(key) {
		return nil, why, unvouched
	}
	if r.Namespace.Scope != cache.Trusted {
		result, _ = cache.New(r.Blobs, cache.Namespace{Project: r.Namespace.Project, Scope: cache.Trusted}).Lookup(spec)
		if result != nil && vouched(result) {
			return result, "", false
		}
	}
	if r.Shared != nil {
		result = r.Shared.Result(ctx, key, func(result *job.Result) bool {
			return cache.Adapt(spec, result) == "" &&
				r.Shared.Fetch(ctx, "a result", result.Evidence...) && vouched(result)
		})
		if result != nil {
			return result, "", false
		}
	}
	return nil, why, unvouched
}

// share uploads the result that this scope has stored for a job, if it has one,
// while the run goes on. A cached job's may be from before there was this shared
// cache, or from when it was down.
func (r *run) share(spec *job.Spec, executed bool) {
	if r.Shared.Writable() && (executed || !r.Shared.Knows(spec.Key())) {
		if result, _ := r.cache.Lookup(spec); result != nil {
			r.uploads.Go(func(ctx context.Context) { r.Shared.PutResult(ctx, spec.Name, *result) })
		}
	}
}

// fetchInputs gets what a job takes from results that came from the shared cache.
func (r *run) fetchInputs(ctx context.Context, d *description) error {
	for _, step := range d.Steps {
		for _, handover := range step.Artifacts {
			if err := r.Shared.Deliver(ctx, "the artifacts of "+handover.Job, handover.Archive); err != nil {
				return err
			}
		}
	}
	for _, used := range d.images {
		var layers []digest.Digest
		for _, layer := range used.Layers {
			layers = append(layers, layer.Digest)
		}
		if err := r.Shared.Deliver(ctx, "the image "+used.Ref.String(), layers...); err != nil {
			return err
		}
		if err := used.pull(r); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) finishUploads() {
	r.uploads.Finish()
	if r.Shared == nil {
		return
	}
	if sent := r.Shared.Sent(); sent != "" {
		r.notice(sent)
	}
}

// trimStore keeps a home without a daemon, whose job that is, to its budget. It does so at most once an hour.
func (r *run) trimStore() {
	if r.pool != nil &&
		slices.ContainsFunc(r.pool.Hosts, func(h *hosts.Host) bool { return h.Address == hosts.Local }) {
		return
	}
	trimmed := cas.NewNotes[time.Time](r.Blobs, "trimmed.v1")
	if last, _ := trimmed.Get(""); time.Since(last).Abs() > time.Hour && trimmed.Set("", time.Now()) == nil {
		_, _ = budget.Disk{Store: r.Blobs}.Trim(r.life, budget.Policy{Limit: r.Config.DiskBudget})
	}
}
