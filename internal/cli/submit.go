package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	ctdimages "github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/frozen"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/pipeline"
)

// This file sends a working tree to a server.

// localFlags are those of `run` that say how this machine executes jobs.
var localFlags = []string{
	"watch", "debug", "host", "tls", "parallel", "allow-privileged", "shared-cache", "sign-key", "trust-key", "scope",
	"fork", "offline",
}

func (w *work) connect(ctx context.Context) (err error) {
	for _, flag := range localFlags {
		if w.cmd.IsSet(flag) {
			return usageError(w.cmd, fmt.Errorf("--%s does not go with a server, which decides where and how jobs run; --server '' runs them here", flag))
		}
	}
	w.server = &api.Mirror{Store: w.state.blobs, Patience: briefly}
	w.server.Client, err = dial(ctx, w.cmd)
	return err
}

// askServer finds the project, which is the token's if that has one, and gives the run its vars.
func (w *work) askServer(ctx context.Context, run *pipeline.Run, named func() (string, error)) error {
	token, err := api.Identify.Insist(ctx, w.server.Client, briefly, api.None{})
	if err != nil {
		return w.server.Explain(err)
	}
	name, _ := named()
	w.server.Project = cmp.Or(w.cmd.String("project"), token.Project, name)
	stored, err := api.ListVariables.Insist(ctx, w.server.Client, briefly, api.ProjectRef{Project: w.server.Project})
	run.Vars, run.EnvironmentVars = api.Vars(stored.Items, run.Vars)
	return w.server.Explain(err)
}

// submit returns the id of the run that the server has accepted.
func (a *app) submit(ctx context.Context, w *work, l *loaded, rev *revision, run *pipeline.Run) (id string, err error) {
	o := &w.options
	submission := api.Submission{
		ProjectRef: api.ProjectRef{Project: w.server.Project},
		Nonce:      rand.Text(),
		Jobs:       w.names,
		Secrets:    o.Secrets,
		Definition: l.definition(),
		Lock:       string(l.lock.Marshal()),
		Event:      attest.DescribeEvent(run.Event),
		Platform:   o.Platform,
		NoCache:    o.NoCache,
		Locked:     o.Locked,
		Push:       o.Push,
	}
	submission.Cold = o.Cold
	submission.Vars, _ = assignments(w.cmd, "var")
	submission.Source, err = describeSource(ctx, rev, run.Dirty)
	if err != nil {
		return "", err
	}
	if base := run.Event.BaseSHA; base != "" {
		submission.Changed, err = rev.repo().Changed(ctx, base, rev.commit)
		if err != nil {
			return "", err
		}
	}
	if err := cmp.Or(w.freezeTree(ctx, &submission.Files), w.freezeHistory(ctx, &submission), w.listImports(ctx, &submission.Imports)); err != nil {
		return "", err
	}
	announce := func(size int64) {
		if size >= 1<<20 {
			a.screen.Notice(fmt.Sprintf("sending %s to the server", report.Size(size)))
		}
	}
	if err := w.server.Send(ctx, announce, submission.Blobs()...); err != nil {
		return "", w.server.Explain(err)
	}
	// An interruption must not leave a run going of which no one knows.
	accepted, err := handIn(context.WithoutCancel(ctx), w.server.Client, submission)
	if err != nil {
		return "", w.server.Explain(err)
	}
	return accepted.Run, a.reportAnswer(l, accepted)
}

// handIn keeps trying while it is unknown whether the server has the run. One that has no room has surely refused it.
func handIn(ctx context.Context, client *api.Client, submission api.Submission) (api.Accepted, error) {
	began := time.Now()
	for {
		accepted, err := api.Submit.Insist(ctx, client, briefly, submission)
		if !api.IsPassing(err) || api.IsDiskFull(err) || time.Since(began) > atLength {
			return accepted, err
		}
	}
}

// reportAnswer prints the mistakes that a server has found.
func (a *app) reportAnswer(l *loaded, accepted api.Accepted) error {
	l.problems = nil
	for _, p := range accepted.Problems {
		l.problems = append(l.problems, pipeline.Problem{Pos: p.Position, Message: p.Message, Fix: p.Fix})
	}
	return a.reportProblems(l)
}

// freezeTree makes a patch to the last tree where it can, so that an edit costs only its own size.
func (w *work) freezeTree(ctx context.Context, files *archive.Files) error {
	const attempts = 3
	for tree, attempt := w.options.Source, 1; ; attempt++ {
		snapshot, err := frozen.New(w.state.blobs, tree).Freeze(ctx, tree.All(), "sent from "+w.here.Root)
		if err == nil {
			tree.Remember()
			*files = snapshot.Files()
		}
		if !errors.Is(err, source.ErrChanged) || attempt == attempts {
			return err
		} else if tree, err = tree.Again(ctx); err != nil {
			return err
		}
	}
}

func (w *work) freezeHistory(ctx context.Context, submission *api.Submission) error {
	i := slices.IndexFunc(w.jobs, func(j *pipeline.Job) bool { return j.Git && j.Skip == "" })
	if i < 0 {
		return nil
	}
	history, err := w.options.History()
	if err != nil {
		return fmt.Errorf("job %s has `git: true`: %w", w.jobs[i].Name, err)
	}
	submission.Uncommitted = history.Uncommitted()
	submission.History, err = frozen.Archive(w.state.blobs, history.Digest().String(),
		func(to io.Writer) error { return history.Pack(ctx, to) })
	return err
}

// listImports finds the imported images that the jobs name, by tag or by digest.
func (w *work) listImports(ctx context.Context, imports *[]api.Import) error {
	tagged, _ := preflight.TaggedImages(ctx, w.jobs, w.options.Source)
	digests := map[digest.Digest]bool{}
	for _, j := range w.jobs {
		var used []pipeline.Image
		for _, step := range j.Steps {
			used = append(used, step.Image)
		}
		for _, service := range j.Services {
			used = append(used, service.Image)
		}
		for _, image := range used {
			ref, _ := images.ParseRef(image.Ref)
			digests[ref.Digest()] = true
		}
	}
	pins, err := w.state.blobs.Pins()
	for _, pin := range pins {
		ref, _ := images.ParseRef(pin.Name)
		if _, named := tagged[ref]; !named &&
			!slices.ContainsFunc(pin.Blobs, func(blob ocispec.Descriptor) bool { return digests[blob.Digest] }) {
			continue
		}
		imported := api.Import{Name: pin.Name, Root: pin.Root.Digest}
		for _, blob := range pin.Blobs {
			if ctdimages.IsLayerType(blob.MediaType) {
				imported.Layers = append(imported.Layers, blob.Digest)
			} else {
				imported.Documents = append(imported.Documents, blob.Digest)
			}
		}
		*imports = append(*imports, imported)
	}
	return err
}
