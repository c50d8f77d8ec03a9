package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/system/userfile"
	"github.com/ingot-ci/ingot/pipeline"
)

// startAttesting gives the engine an attestor, if the run has a key to sign with. The run's namespace must be complete.
func (r *Run) startAttesting(ctx context.Context, sharing shared.Options) error {
	if sharing.Signer == nil && r.Outputs.Evidence() != "" {
		return fault.Mistake(errors.New("--evidence needs --sign-key"), "make a key with `ingot key generate`")
	}
	if sharing.Signer == nil || r.engineOptions.Shell != "" {
		return nil
	}
	if r.isKeyTracked(ctx) {
		err := fmt.Errorf("git tracks the signing key %s, so jobs and every clone can read it", r.signKeyFile())
		return fault.Mistake(err, "make a new one, outside the project")
	}

	listed := r.Source.Copy()
	attestor := attest.New(attest.Options{
		Key:       sharing.Signer,
		Trusted:   sharing.Trusted,
		Blobs:     r.State.Blobs,
		Run:       r.State.id,
		Namespace: r.engineOptions.Namespace,
		Runner:    r.describeRunner(sharing.Signer),
		Secrets:   slices.Collect(maps.Values(r.Secrets)),
		// A run that is interrupted is signed too.
		Request: func() (evidence.Request, error) { return r.describeRequest(context.WithoutCancel(ctx), listed) },
	})
	if slices.ContainsFunc(r.Jobs, func(j *pipeline.Job) bool { return attestor.ContainsSecret(j.Name) }) {
		return fault.Mistake(errors.New("the name of a job holds a secret, which its evidence would publish"),
			"pass the value only as a secret")
	}
	r.engineOptions.Attestor = attestor
	return nil
}

// describeRunner returns the description of this machine for evidence.
func (r *Run) describeRunner(key *signing.Key) evidence.Runner {
	name, _ := os.Hostname()
	return attest.Runner(name, key, r.State.Config)
}

// isKeyTracked reports whether the signing key is in git. Leaving the key out of the source is not enough then,
// because a commit's files and its history reach the jobs whole.
func (r *Run) isKeyTracked(ctx context.Context) bool {
	name, err := filepath.Rel(r.Project.Root, userfile.Resolve(r.signKeyFile()))
	if err != nil || !filepath.IsLocal(name) || r.Revision.Repo() == nil {
		return false
	}
	if r.exported != "" {
		if _, err := os.Lstat(filepath.Join(r.exported, name)); err == nil {
			return true
		}
	}
	return r.Revision.Repo().Tracks(ctx, name)
}

// describeRequest returns what the run's evidence says was asked for. listed is the source as the run first saw it.
func (r *Run) describeRequest(ctx context.Context, listed *source.Tree) (evidence.Request, error) {
	described, err := r.Revision.Source(ctx, func() (bool, error) {
		return r.Revision.Commit == "" && !r.isCommitted(ctx, listed), nil
	})
	if err != nil {
		return evidence.Request{}, err
	}
	described.Dirty = described.Dirty || described.Commit == ""

	return evidence.Request{
		Source:     described,
		Pipeline:   r.Loaded.Definition().Describe(),
		Parameters: r.Loaded.Parsed.Parameters(),
		Vars:       r.Context.Vars,
		Event:      attest.DescribeEvent(r.Context.Event),
	}, nil
}

// isCommitted reports whether all that a run of the working tree has read is in its commit. It is called after the
// source was hashed, so an edit that was undone before git is asked still shows as a change since the listing.
func (r *Run) isCommitted(ctx context.Context, listed *source.Tree) bool {
	repo := r.Revision.Repo()
	hides := inBackground(func() (bool, error) { return repo.MayHideChanges(ctx, r.notSource) })
	dirty, dirtyErr := repo.Strict().Dirty(ctx, r.notSource)
	state, _ := r.Revision.State()
	head, headErr := repo.Head(ctx)
	current, listErr := listed.Relist(ctx)
	hidden, hiddenErr := hides()
	if cmp.Or(dirtyErr, headErr, listErr, hiddenErr) != nil {
		return false
	}

	if dirty || hidden || head != state.Commit {
		return false
	}
	if len(current.ChangedSince(listed)) > 0 || len(current.MissingSubmodules()) > 0 {
		return false
	}
	// Git overlooks a pipeline file that it ignores, or that lies outside the project.
	return r.Loaded.isPartOf(ctx, current)
}

// isPartOf reports whether a tree holds the pipeline's own files and its lock, exactly as they were read.
func (l *Loaded) isPartOf(ctx context.Context, tree *source.Tree) bool {
	for name, content := range l.Parsed.Contents() {
		if l.isIncludedFromGit(name) {
			continue
		}
		data, err := tree.ReadFile(ctx, name)
		if err != nil || !bytes.Equal(data, content) {
			return false
		}
	}

	lock := &images.Lock{}
	if data, err := tree.ReadFile(ctx, l.LockName()); err == nil {
		lock, _ = images.ParseLock("", data)
	}
	return lock != nil && bytes.Equal(lock.Marshal(), l.Lock.Marshal())
}

// isIncludedFromGit reports whether one of the pipeline's files has come from a git include.
func (l *Loaded) isIncludedFromGit(name string) bool {
	for include := range l.Includes {
		if strings.HasPrefix(name, include.URL+"@"+include.Ref+"/") {
			return true
		}
	}
	return false
}

// sign signs a run that has ended. It keeps the evidence in the home, writes it to the user's folder, and attaches it
// to the images that the run has pushed.
func (r *Run) sign(ctx context.Context, record history.Record) error {
	bundle, err := r.engineOptions.Attestor.SignRun(r.State.EvidenceStore(), record, r.Options.Jobs)
	if err != nil {
		return fmt.Errorf("cannot keep the evidence of the run: %w", err)
	}

	var exportErr error
	if dir := r.Outputs.Evidence(); dir != "" {
		exportErr = attest.Export(bundle, dir)
	}
	// The images are in their registries already, so they get their evidence even if the folder cannot be written.
	attachErr := attest.Attach(ctx, record.Jobs, bundle)
	return cmp.Or(exportErr, attachErr)
}
