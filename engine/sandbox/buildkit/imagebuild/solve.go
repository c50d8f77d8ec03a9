package imagebuild

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/session/secrets"
	policy "github.com/moby/buildkit/sourcepolicy/pb"
	"github.com/moby/buildkit/util/progress/progressui"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// solve runs the Dockerfile frontend, writes its progress to a log, and stores the image. The daemon puts the mark on
// the build's snapshots. A build is a request of its own, as only a whole request can end in an exporter.
func (b *Builder) solve(
	ctx context.Context,
	frontend translate.Frontend,
	mark string,
	log io.Writer,
	writers mountWriters,
) (*job.Image, error) {
	options, err := b.Client.Options(buildSecrets{step: b.step(), values: b.Client.Job.Secrets})
	if err != nil {
		return nil, err
	}
	display, err := progressui.NewDisplay(log, progressui.PlainMode)
	if err != nil {
		return nil, err
	}
	archiveReader, archiveWriter := io.Pipe()
	options.Frontend = "dockerfile.v0"
	options.FrontendAttrs = frontend.Options
	options.FrontendInputs = frontend.Inputs
	options.SharedKey = stepcall.MarkSessionKey(mark)
	options.SourcePolicy = b.sourcePolicy()
	options.Exports = []client.ExportEntry{{
		Type:   client.ExporterOCI,
		Attrs:  map[string]string{"rewrite-timestamp": "true"},
		Output: func(map[string]string) (io.WriteCloser, error) { return archiveWriter, nil },
	}}

	var group errgroup.Group
	progress := make(chan *client.SolveStatus)
	shown := make(chan *client.SolveStatus)
	group.Go(func() error {
		defer close(shown)
		for status := range progress {
			writers.update(status)
			shown <- keepDockerfileSteps(status)
		}
		return nil
	})
	group.Go(func() error {
		// The display ends with its channel and not with the context, so it never leaves the solve waiting.
		_, err := display.UpdateFrom(context.WithoutCancel(ctx), shown)
		return err
	})
	var image *job.Image
	var readErr error
	group.Go(func() error {
		image, readErr = images.ReadArchive(b.Client.Job.Blobs, archiveReader)
		return archiveReader.CloseWithError(readErr)
	})

	_, solveErr := b.Client.Daemon.BuildKit.Solve(ctx, nil, options, progress)
	_ = archiveWriter.CloseWithError(solveErr)
	displayErr := group.Wait()
	// If this machine's disk is full, the solve fails too, but its error would seem to blame the daemon's disk.
	if fault.IsDiskFull(readErr) {
		return nil, readErr
	}
	if err := cmp.Or(solveErr, readErr, displayErr); err != nil {
		return nil, err
	}
	return image, nil
}

// keepDockerfileSteps removes from a build's progress the operations with which Ingot has loaded the files. The
// frontend's own vertices have their stage in brackets. The display ignores the logs of a vertex that it has not seen.
func keepDockerfileSteps(status *client.SolveStatus) *client.SolveStatus {
	status.Vertexes = slices.DeleteFunc(status.Vertexes, func(vertex *client.Vertex) bool {
		isInternal := strings.HasPrefix(vertex.Name, "[internal]") || strings.HasPrefix(vertex.Name, "[context ")
		return isInternal || !strings.HasPrefix(vertex.Name, "[")
	})
	return status
}

// sourcePolicy restricts the daemon's downloads for a Dockerfile to the addresses that the job itself may reach.
func (b *Builder) sourcePolicy() *policy.Policy {
	// Every image is pinned, and comes from the store.
	denied := []string{`^docker-image://`}
	switch {
	case b.Client.Job.Spec.Sandbox.NoNetwork:
		denied = append(denied, `^(https?|git)://`)
	case !b.HostLoopback:
		denied = append(denied, stepcall.LoopbackURL)
	}

	rules := &policy.Policy{}
	for _, pattern := range denied {
		rules.Rules = append(rules.Rules, &policy.Rule{
			Action:   policy.PolicyAction_DENY,
			Selector: &policy.Selector{Identifier: pattern, MatchType: policy.MatchType_REGEX},
		})
	}
	return rules
}

// buildSecrets answers a Dockerfile's requests for secrets. A Dockerfile can ask for any id, so this offers nothing but
// the secrets of the build step.
type buildSecrets struct {
	step *job.Step
	// values holds the run's secrets by name.
	values map[string]string
}

// GetSecret implements secrets.SecretStore. The id is the name of a secret, or else the name of its variable.
func (b buildSecrets) GetSecret(_ context.Context, id string) ([]byte, error) {
	if slices.Contains(sandbox.SecretNames(*b.step), id) {
		return []byte(b.values[id]), nil
	}
	for _, secret := range b.step.Secrets {
		if secret.Env != "" && secret.Env == id {
			return []byte(b.values[secret.Name]), nil
		}
	}
	return nil, secrets.ErrNotFound
}
