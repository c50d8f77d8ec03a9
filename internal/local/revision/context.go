package revision

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/pipeline"
)

// Context returns what a pipeline's expressions read of the revision. The caller adds the run's id, jobs and vars. A
// change to one of the paths in omit does not make the working tree dirty.
func (r *Revision) Context(ctx context.Context, omit []string) (*pipeline.Run, error) {
	event := pipeline.Event{Name: r.eventName(), Schedule: r.options.Schedule, Base: r.options.Base}
	if err := r.checkEvent(event); err != nil {
		return nil, err
	}
	base, err := r.givenBase(ctx, event)
	if err != nil {
		return nil, err
	}
	event.BaseSHA = base

	var whyNoBase string
	if r.build != nil && event.Name == string(r.build.Event) {
		whyNoBase, err = r.completeEvent(ctx, &event)
		if err != nil {
			return nil, err
		}
	}

	return &pipeline.Run{
		Trusted: r.Scope == cache.Trusted,
		Event:   event,
		Git: func() (pipeline.Git, error) {
			state, err := r.state()
			return pipeline.Git{SHA: state.Commit, Branch: state.Branch, Tag: state.Tag}, err
		},
		Dirty: sync.OnceValues(func() (bool, error) {
			if r.Commit != "" || r.repo() == nil {
				return false, nil
			}
			return r.repo().Dirty(ctx, omit)
		}),
		Changed: r.changedSince(ctx, event.BaseSHA, whyNoBase),
	}, nil
}

// Changes returns the paths that differ between a base commit and the revision.
func (r *Revision) Changes(ctx context.Context, base string) ([]string, error) {
	return r.repo().Changed(ctx, base, r.Commit)
}

// ChangedSince returns the function behind changed() for a base commit. Without a base, every file counts as changed.
func (r *Revision) ChangedSince(ctx context.Context, base string) func(globs []string) (bool, error) {
	return r.changedSince(ctx, base, "")
}

// changedSince is like ChangedSince, with a reason for a missing base. The user sees the reason only if the pipeline
// calls changed().
func (r *Revision) changedSince(ctx context.Context, base, whyNoBase string) func(globs []string) (bool, error) {
	if base == "" {
		explain := sync.OnceFunc(func() {
			if whyNoBase != "" {
				r.notice("every file counts as changed, as " + whyNoBase)
			}
		})
		return func([]string) (bool, error) {
			explain()
			return true, nil
		}
	}

	changes := sync.OnceValues(func() ([]string, error) { return r.Changes(ctx, base) })
	return func(globs []string) (bool, error) {
		paths, err := changes()
		return slices.ContainsFunc(paths, glob.Compile(globs).Match), err
	}
}

// checkEvent refuses an event that contradicts the scope, the schedule or the commit.
func (r *Revision) checkEvent(event pipeline.Event) error {
	if event.Name == "pull_request" && r.Scope == cache.Trusted {
		return fault.Usage(errors.New("a pull request is never trusted"))
	}
	if event.Name != "schedule" && event.Schedule != "" {
		return fault.Usage(errors.New("--schedule goes with --event schedule"))
	}
	if event.Name != "tag" {
		return nil
	}

	state, err := r.state()
	if err != nil {
		return err
	}
	if state.Tag == "" {
		return fault.Mistake(errors.New("the event is a tag, but no tag points at this commit"), "name one with --tag")
	}
	return nil
}

// givenBase returns the commit of the base that the user has named, or "". A pull request is compared with the commit
// at which it branched off that base.
func (r *Revision) givenBase(ctx context.Context, event pipeline.Event) (string, error) {
	if event.Base == "" {
		return "", nil
	}
	base, err := r.repo().State(ctx, event.Base)
	if err != nil {
		return "", err
	}
	if event.Name != "pull_request" {
		return base.Commit, nil
	}

	head, err := r.state()
	if err != nil {
		return "", err
	}
	return r.repo().MergeBase(ctx, base.Commit, head.Commit)
}
