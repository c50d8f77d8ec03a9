package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/evidence/reproduce"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// This file takes from a run's evidence what other work takes from flags and the working tree.

// loadOriginal reads the pipeline of the recorded commit, with the recorded parameters and digests.
func (w *work) loadOriginal(ctx context.Context) (*loaded, *revision, error) {
	run := &w.original.Run
	source := run.Source
	lacking := fault.Mistake(fmt.Errorf("there is no commit %s here", source.Commit),
		"call this in a clone of "+cmp.Or(source.Repository, "the project")+" that has it")
	repo := gitrepo.Open(ctx, resolve(w.cmd.String("directory")))
	if repo == nil {
		return nil, nil, lacking
	} else if state, err := repo.State(ctx, source.Commit); err != nil || state.Commit != source.Commit {
		return nil, nil, lacking
	}
	repo = repo.At(source.Path)
	if repo == nil || !filepath.IsLocal(run.Pipeline.File) {
		return nil, nil, fault.Mistake(fmt.Errorf("the pipeline %s lay outside the project, and so is in none of its commits", run.Pipeline.File), "")
	}
	top, path := repo.Top()
	root := filepath.Join(top, path)
	w.here = project.Project{Root: root, File: filepath.Join(root, run.Pipeline.File)}
	exported, err := exportCommit(ctx, w.state, w.here, repo, source.Commit)
	if err != nil {
		return nil, nil, err
	}
	w.exported = exported.Root
	w.options.Platform = run.Platform
	l, err := load(ctx, w.cmd, loading{Project: exported, checkout: root, recorded: &run.Request})
	if err != nil {
		return nil, nil, err
	}
	l.lock.Images = map[images.Ref]digest.Digest{}
	for tag, root := range run.Images {
		if ref, err := images.ParseRef(tag); err == nil && root.Validate() == nil {
			l.lock.Images[ref] = root
		}
	}
	return l, &revision{
		repo: func() *gitrepo.Repo { return repo }, commit: source.Commit,
		state: func() (gitrepo.State, error) {
			return gitrepo.State{Commit: source.Commit, Branch: source.Branch, Tag: source.Tag}, nil
		},
	}, nil
}

// recall gives expressions what they read in the original.
func (o *original) recall(run *pipeline.Run) {
	run.ID = o.Run.ID
	run.Trusted = o.Run.Scope == string(cache.Trusted)
	run.Vars = o.Run.Vars
	run.Event = attest.PipelineEvent(o.Run.Event)
	run.Dirty = func() (bool, error) { return o.Run.Source.Dirty, nil }
}

// leaveOut skips the jobs that are not rebuilt, and returns what stands in for them.
func (o *original) leaveOut(jobs []*pipeline.Job, given givenSecrets) map[string]job.Outcome {
	standIns := map[string]job.Outcome{}
	unused := map[string]bool{}
	for _, j := range jobs {
		if !o.Rebuilt[j.Name] {
			j.Skip, standIns[j.Name] = "it is not rebuilt", reproduce.StandIn(o.Verified, j.Name)
			continue
		}
		for _, step := range j.Steps {
			for _, s := range step.Secrets {
				others, seen := unused[s.Name]
				unused[s.Name] = (others || !seen) &&
					step.Reuse.Never != "" && slices.Contains(o.Jobs[j.Name].Secrets, s.Name)
			}
		}
	}
	// A step with side effects, such as one after a failure, is skipped, so its secrets need not be given.
	for name, isUnused := range unused {
		if isUnused && given.values[name] == "" {
			given.values[name] = rand.Text()
		}
	}
	return standIns
}
