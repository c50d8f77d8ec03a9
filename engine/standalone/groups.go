package standalone

import (
	"context"
	"slices"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/pipeline"
)

// groups is the engine.Groups of the runs that share a home. A group is a lock in the home's store, which a job holds
// from before its lookup until after its push.
type groups struct {
	options *Options
	cache   *cache.Cache
	// arrival returns the run's sequence number; see cache.Arrival. In a watch the number changes with each edit.
	arrival func() cache.Arrival
	// notesPasses is false for a run that can overtake no other, and so need not record its passes.
	notesPasses bool
}

func newGroups(options *Options, store *cache.Cache, arrival func() cache.Arrival) *groups {
	mayHaveGroup := func(j *pipeline.Job) bool { return j.Concurrency != "" || j.Deferred }
	return &groups{
		options:     options,
		cache:       store,
		arrival:     arrival,
		notesPasses: options.Shell == "" && slices.ContainsFunc(options.Plan.Jobs(), mayHaveGroup),
	}
}

func (g *groups) Join(
	ctx context.Context,
	name, group string,
	waiting func(holder string),
) (engine.Membership, string, error) {
	claim := cas.Claim{
		Holder:  cas.HolderOf(g.options.ID, name),
		Waiting: func(holder cas.Holder) { waiting(holder.String()) },
	}
	release, newer, err := g.cache.HoldGroup(ctx, group, g.arrival, claim)
	if err != nil || newer != "" {
		return nil, newer, err
	}
	return engine.HeldGroup(release), "", nil
}

func (g *groups) NotePass(name string) {
	if !g.notesPasses {
		return
	}
	for _, request := range g.requestsFor(name) {
		g.cache.NotePass(g.arrival().Run, request, name)
	}
}

func (g *groups) HasPassed(newer, name string) (bool, error) {
	for _, request := range g.requestsFor(name) {
		if g.cache.HasPassed(newer, request, name) {
			return true, nil
		}
	}
	return false, nil
}

// requestsFor returns the cache.Requests that describe what this run asks of a job. Another run has done the job's work
// if it matches any of them. It matches if it has the same parameters and vars, even if a commit has changed the
// pipeline. It also matches if its parameters and vars differ only in ways that do not affect the job.
func (g *groups) requestsFor(name string) []cache.Request {
	common := cache.Request{Folder: g.options.Source.Root(), Platform: g.options.Platform, Push: g.options.Push}

	bySettings := common
	bySettings.Parameters = g.options.Plan.Parameters()
	bySettings.Vars = g.options.Vars

	byDefinition := common
	byDefinition.Definition = engine.DefinitionDigest(g.options.Plan.Jobs(), name)
	if byDefinition.Definition == "" {
		return []cache.Request{bySettings}
	}
	return []cache.Request{bySettings, byDefinition}
}
