package server

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/frozen"
	"github.com/ingot-ci/ingot/internal/source/gitmirror"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/pipeline"
)

// checkout is a commit's files, in a folder that its user removes.
type checkout struct {
	project.Project
	mirror gitmirror.Mirror
	commit string
}

// export takes one of the few places that a replica has for checkouts, until remove is called.
func (s *Server) export(
	ctx context.Context,
	mirror gitmirror.Mirror,
	commit string,
) (c checkout, remove func(), err error) {
	select {
	case s.checkouts <- struct{}{}:
	case <-ctx.Done():
		return c, func() {}, ctx.Err()
	}
	c = checkout{Project: project.Project{Root: s.path("sources", newID())}, mirror: mirror, commit: commit}
	err = os.MkdirAll(c.Root, 0o700)
	if err == nil {
		err = s.space.blameDisk(mirror.Export(ctx, commit, c.Root))
	}
	return c, func() {
		_ = proctree.RemoveAll(c.Root)
		<-s.checkouts
	}, err
}

// find looks for the pipeline file. It fails with project.ErrNoPipeline for a commit without one.
func (c *checkout) find(file string) error {
	found, err := project.FindInCommit(c.Root, file, c.commit)
	if err != nil {
		return err
	}
	c.Project = found
	return nil
}

// load puts the pipeline and its lock into a submission.
func (c *checkout) load(
	ctx context.Context,
	params map[string]string,
	into *record.Submission,
) (*pipeline.Plan, pipeline.Problems, error) {
	lock, err := c.ReadLock()
	if err != nil {
		return nil, nil, err
	}
	// An include that cannot be read counts as a mistake in the pipeline, which a full disk is not.
	var outOfSpace error
	loaded, err := c.LoadIncluding(params, project.Includes{
		Pinned: func(include images.Include) string { return lock.Includes[include] },
		Read: func(include images.Include, pinned string) (fs.FS, string, error) {
			files, commit, err := c.mirror.Include(ctx, include.URL, include.Ref, pinned)
			if isOutOfSpace(err) {
				outOfSpace = err
			}
			return files, commit, err
		},
	})
	if outOfSpace != nil {
		return nil, nil, outOfSpace
	}
	if err != nil {
		return loaded.Plan, loaded.Problems, err
	}

	into.Definition = convert.ToRecordDefinition(api.DefinitionOf(c.Name(), loaded.Plan, loaded.IncludeCommits()))
	into.Lock = string(lock.Marshal())
	return loaded.Plan, loaded.Problems, nil
}

// store makes blobs of the files, and of the history if a job wants it. From there on, a commit is like a working tree.
func (s *Server) store(ctx context.Context, c checkout, d *record.PlannedRun, found bound) error {
	into := &d.Plan.Submission
	scratch, err := s.blobs.scratchOf(d.Run)
	if err != nil {
		return err
	}
	lease, err := scratch.Lease("commit-" + newID())
	if err != nil {
		return err
	}
	defer lease.Release()
	tree, err := source.List(ctx, source.Options{Root: c.Root, Unfiltered: true})
	if err != nil {
		return err
	}
	snapshot, err := frozen.New(scratch, tree).Freeze(ctx, tree.All(), "commits")
	if err != nil {
		return err
	}
	into.Files = snapshot.Files()
	// A job that is left out now may be asked for later.
	if slices.ContainsFunc(slices.Concat(found.plan.Jobs, found.jobs), func(j *pipeline.Job) bool { return j.Git }) {
		history, failure := c.mirror.History(ctx, c.commit, d.Run.Commit.Branch, d.Run.Commit.Tag)
		if failure != nil {
			return failure
		}
		into.History, err = frozen.Archive(scratch, history.Digest().String(),
			func(w io.Writer) error { return history.Pack(ctx, w) })
	}
	var missing []digest.Digest
	if err == nil {
		missing, err = s.db.Blobs().Missing(ctx, into.Project, new(convert.ToAPISubmission(*into)).Blobs())
	}
	for _, blob := range missing {
		err = cmp.Or(err, s.shelveFrom(ctx, scratch, into.Project, blob))
	}
	return err
}

// storeFork stores the commit of a run that was held.
func (c *coordinator) storeFork(ctx context.Context, found bound) error {
	repository, err := c.connection(ctx, c.Run.Project)
	if err != nil {
		return err
	}
	repository.mirror.FromFork = true
	if _, err := repository.mirror.Fetch(ctx, c.Plan.Ref, c.Run.Commit.SHA); err != nil {
		return err
	}
	files, remove, err := c.export(ctx, repository.mirror, c.Run.Commit.SHA)
	defer remove()
	if err == nil {
		err = c.store(ctx, files, &c.PlannedRun, found)
	}
	if err != nil {
		return err
	}
	return c.write(func(tx database.Tx) error { return tx.Runs().PutPlan(c.life, c.charge, c.Plan) })
}
