package local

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
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/evidence/reproduce"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local/revision"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/system/userfile"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// original is the run that a Rebuild repeats. A rebuild takes from the original's evidence what other runs take from
// their options and the working tree.
type original struct {
	*evidence.Verified
	reproduce.Choice
}

// loadOriginal reads the pipeline of the recorded commit, with the recorded parameters, includes and images.
func (r *Run) loadOriginal(ctx context.Context) error {
	recorded := &r.original.Run
	repo := r.findClone(ctx, recorded.Source.Commit)
	if repo == nil {
		return fault.Mistake(fmt.Errorf("there is no commit %s here", recorded.Source.Commit),
			"call this in a clone of "+cmp.Or(recorded.Source.Repository, "the project")+" that has it")
	}
	repo = repo.At(recorded.Source.Path)
	file := recorded.Pipeline.File
	if repo == nil || !filepath.IsLocal(file) {
		err := fmt.Errorf("the pipeline %s lay outside the project, and so is in none of its commits", file)
		return fault.Mistake(err, "")
	}

	top, path := repo.Top()
	root := filepath.Join(top, path)
	r.Project = project.Project{Root: root, File: filepath.Join(root, file)}
	r.Revision = revision.Recorded(repo, recorded.Source)
	r.engineOptions.Platform = recorded.Platform
	options := LoadOptions{
		Params:   recorded.Parameters,
		Offline:  r.Options.Offline,
		recorded: recorded.Pipeline.Includes,
	}
	if err := r.loadRevision(ctx, options); err != nil {
		return err
	}

	r.Loaded.Lock.Images = map[images.Ref]digest.Digest{}
	for tag, pinned := range recorded.Images {
		if ref, err := images.ParseRef(tag); err == nil && pinned.Validate() == nil {
			r.Loaded.Lock.Images[ref] = pinned
		}
	}
	return nil
}

// findClone returns the repository that the user is in, or nil if there is none or it lacks the commit.
func (r *Run) findClone(ctx context.Context, commit string) *gitrepo.Repo {
	repo := gitrepo.Open(ctx, userfile.Resolve(r.Options.Dir))
	if repo == nil {
		return nil
	}
	state, err := repo.State(ctx, commit)
	if err != nil || state.Commit != commit {
		return nil
	}
	return repo
}

// restoreContext sets the values that expressions read to those of the original run.
func (o *original) restoreContext(ctx context.Context, run *pipeline.Run, recorded *revision.Revision) {
	run.ID = o.Run.ID
	run.Trusted = o.Run.Scope == string(cache.Trusted)
	run.Vars = o.Run.Vars
	run.Event = attest.PipelineEvent(o.Run.Event)
	run.Dirty = func() (bool, error) { return o.Run.Source.Dirty, nil }
	run.Changed = recorded.ChangedSince(ctx, run.Event.BaseSHA)
}

// leaveOut skips the jobs that are not rebuilt, and returns the outcomes that stand in for them.
func (o *original) leaveOut(jobs []*pipeline.Job, given givenSecrets) map[string]job.Outcome {
	standIns := map[string]job.Outcome{}
	for _, j := range jobs {
		if !o.Rebuilt[j.Name] {
			j.Skip = "it is not rebuilt"
			standIns[j.Name] = reproduce.RecordedOutcome(o.Verified, j.Name)
		}
	}

	for name, isNeeded := range o.neededSecrets(jobs) {
		if !isNeeded && given.values[name] == "" {
			given.values[name] = rand.Text()
		}
	}
	return standIns
}

// neededSecrets says for each secret of the rebuilt jobs whether the user has to give it. A rebuild skips a step with
// side effects, such as one that runs after a failure, so a secret that the original had only for such steps can have
// any value.
func (o *original) neededSecrets(jobs []*pipeline.Job) map[string]bool {
	needed := map[string]bool{}
	for _, j := range jobs {
		if !o.Rebuilt[j.Name] {
			continue
		}
		for _, step := range j.Steps {
			for _, wanted := range step.Secrets {
				isSpared := step.Reuse.Never != "" && slices.Contains(o.Jobs[j.Name].Secrets, wanted.Name)
				needed[wanted.Name] = needed[wanted.Name] || !isSpared
			}
		}
	}
	return needed
}
