package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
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
	"github.com/ingot-ci/ingot/pipeline"
)

// This file joins a run to its evidence.

func (s *state) vault() attest.Vault {
	return attest.Vault{Dir: s.home.Evidence(), Retention: s.config.EvidenceRetention}
}

func (s *state) runner(key *signing.Key) evidence.Runner {
	name, _ := os.Hostname()
	return attest.Runner(name, key, s.config)
}

// startAttesting comes last in prepare.
func (w *work) startAttesting(
	ctx context.Context,
	sharing shared.Options,
	l *loaded,
	rev *revision,
	run *pipeline.Run,
) error {
	o := &w.options
	if sharing.Signer == nil && w.evidence.dir != "" {
		return fault.Mistake(errors.New("--evidence needs --sign-key"), "make a key with `ingot key generate`")
	} else if sharing.Signer == nil || o.Shell != "" {
		return nil
	}
	if err := w.checkKeyIsUntracked(ctx, rev); err != nil {
		return err
	}
	listed := o.Source.Copy()
	o.Attestor = attest.New(attest.Options{
		Key:       sharing.Signer,
		Trusted:   sharing.Trusted,
		Blobs:     o.Blobs,
		Run:       o.ID,
		Namespace: o.Namespace,
		Runner:    w.state.runner(sharing.Signer),
		Secrets:   slices.Collect(maps.Values(o.Secrets)),
		// A run that is interrupted is signed too.
		Request: func() (evidence.Request, error) {
			return describeRequest(context.WithoutCancel(ctx), l, rev, run, listed, w.notSource)
		},
	})
	if slices.ContainsFunc(w.jobs, func(j *pipeline.Job) bool { return o.Attestor.Reveals(j.Name) }) {
		return fault.Mistake(errors.New("the name of a job holds a secret, which its evidence would publish"),
			"pass the value only as a secret")
	}
	return nil
}

// checkKeyIsUntracked is needed as a commit's files, and its history, reach jobs whole.
func (w *work) checkKeyIsUntracked(ctx context.Context, rev *revision) error {
	key := cmp.Or(w.cmd.String("sign-key"), w.state.config.SignKey)
	name, err := filepath.Rel(w.here.Root, resolve(key))
	if err != nil || !filepath.IsLocal(name) || rev.repo() == nil {
		return nil
	}
	if _, absent := os.Lstat(filepath.Join(w.exported, name)); w.exported != "" && absent == nil ||
		rev.repo().Tracks(ctx, name) {
		return fault.Mistake(fmt.Errorf("git tracks the signing key %s, so jobs and every clone can read it", key),
			"make a new one, outside the project")
	}
	return nil
}

func describeRequest(
	ctx context.Context,
	l *loaded,
	rev *revision,
	run *pipeline.Run,
	listed *source.Tree,
	omit []string,
) (evidence.Request, error) {
	source, err := describeSource(ctx, rev,
		func() (bool, error) { return rev.commit == "" && !isCommitted(ctx, l, rev, listed, omit), nil })
	source.Dirty = source.Dirty || source.Commit == ""
	return evidence.Request{
		Source:     source,
		Pipeline:   l.definition().Describe(),
		Parameters: l.plan.Parameters(),
		Vars:       run.Vars,
		Event:      attest.DescribeEvent(run.Event),
	}, err
}

func describeSource(
	ctx context.Context,
	rev *revision,
	isDirty func() (bool, error),
) (described evidence.Source, err error) {
	repo := rev.repo()
	origin := inBackground(func() (string, error) {
		if repo == nil {
			return "", nil
		}
		return repo.Origin(ctx), nil
	})
	state, err := rev.state()
	described.Commit = state.Commit
	described.Branch = state.Branch
	described.Tag = state.Tag
	if state.Commit != "" {
		_, described.Path = repo.Top()
		described.Dirty, err = isDirty()
	}
	described.Repository, _ = origin()
	return described, err
}

// isCommitted reports whether all that a run has read is its commit's. It comes after the source was
// hashed, so an edit that git no longer sees by then still shows as a change since the listing.
func isCommitted(ctx context.Context, l *loaded, rev *revision, listed *source.Tree, omit []string) bool {
	hides := inBackground(func() (bool, error) { return rev.repo().Hides(ctx, omit) })
	dirty, dirtyErr := rev.repo().Strict().Dirty(ctx, omit)
	state, _ := rev.state()
	head, headErr := rev.repo().Head(ctx)
	now, err := listed.Again(ctx)
	hidden, hiddenErr := hides()
	if cmp.Or(dirtyErr, headErr, err, hiddenErr) != nil || dirty ||
		hidden || head != state.Commit || len(now.ChangedSince(listed)) > 0 || len(now.MissingSubmodules()) > 0 {
		return false
	}
	// Git overlooks a file that it ignores, or that lies elsewhere.
	for name, sum := range l.plan.Files() {
		isRemote := slices.ContainsFunc(slices.Collect(maps.Keys(l.includes)),
			func(i images.Include) bool { return strings.HasPrefix(name, i.URL+"@"+i.Ref+"/") })
		if data, err := now.ReadFile(ctx, name); !isRemote && (err != nil || sha256.Sum256(data) != sum) {
			return false
		}
	}
	lock := &images.Lock{}
	if data, err := now.ReadFile(ctx, l.LockName()); err == nil {
		lock, _ = images.ParseLock("", data)
	}
	return lock != nil && bytes.Equal(lock.Marshal(), l.lock.Marshal())
}

// conclude signs a run that has ended, and delivers its evidence.
func (w *work) conclude(ctx context.Context, record history.Record) error {
	b, err := w.options.Attestor.Conclude(w.state.vault(), record, w.names)
	if err != nil {
		return fmt.Errorf("cannot keep the evidence of the run: %w", err)
	}
	if w.evidence.dir != "" {
		err = attest.Export(b, w.evidence.dir)
	}
	return cmp.Or(err, attest.Attach(ctx, record.Jobs, b))
}
