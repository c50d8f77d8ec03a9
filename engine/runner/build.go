package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	buildkit "github.com/moby/buildkit/client"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/errdefs"
	policy "github.com/moby/buildkit/sourcepolicy/pb"
	"github.com/moby/buildkit/util/progress/progressui"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// buildImage runs a build step, whose files have arrived. BuildKit caches its layers.
func (e *execution) buildImage(ctx context.Context, index int) error {
	step := &e.Spec.Steps[index]
	layers, err := e.layerCacheOf(index)
	if err != nil {
		return err
	}
	log, err := e.newLog(ctx, index)
	if err != nil {
		return err
	}
	defer log.close()
	if failure, err := e.checkContext(ctx, index); failure != nil || err != nil {
		_, err = e.conclude(ctx, index, log, failure, err)
		return err
	}

	dropLayers, err := e.prepareLayers(ctx, layers)
	if err != nil {
		return err
	}
	mountPrefix, finishMounts, err := e.openBuildMounts(ctx, index)
	if err != nil {
		return err
	}
	p := e.newProcess(ctx, step, log)
	p.begin(0)
	// A result is as old as its oldest layer may be.
	log.result.Started = layers.Began
	frontend := e.chain.Build(step.Build, translate.BuildSettings{
		Generation: layers.Name, Network: e.network, Stock: e.stock.settings(), Now: time.Now(),
		MountPrefix: mountPrefix,
	})
	writers := mountWriters{}
	image, err := e.export(p.ctx, step, layers.mark, log, frontend, writers)
	// A build that may have side effects starts again only from the lookup of its bases, which precedes every RUN.
	if hasLostSender(err) && p.ctx.Err() == nil &&
		(layers.forget != nil || strings.Contains(err.Error(), "failed to resolve source metadata")) {
		image, err = e.export(p.ctx, step, layers.mark, log, frontend, writers)
	}
	failure := p.failure()
	p.close()
	if failure != nil {
		err = nil
	} else if err != nil && ctx.Err() == nil {
		failure, err = e.buildFailure(ctx, step, log, err)
	} else if err == nil {
		failure, err = e.findLeakInImage(step, image)
		if failure != nil && layers.forget != nil {
			err = errors.Join(err, layers.forget())
			layers.forget = nil
		}
	}
	ended := daemon.Exit{Code: log.result.ExitCode}
	endedByItself := err == nil && ctx.Err() == nil && !ended.CutOff() && len(writers) == 0
	if mountsErr := finishMounts(endedByItself); err == nil {
		err = mountsErr
	}
	// Layers that no later build can use may hold a secret.
	if layers.forget == nil {
		dropLayers()
	}
	if failure != nil && e.Terminal != nil && e.lastAttempt {
		e.warn("--debug opens no shell in a build; to look around, build its last good stage with `target`, and run a job in that image")
	}
	if err == nil && failure == nil {
		e.outcome.Result.Image = image
	}
	_, err = e.conclude(ctx, index, log, failure, err)
	return err
}

var lostSession = regexp.MustCompile(`\b(Unavailable|Canceled): |code = (Unavailable|Canceled)|no active session|context canceled`)

// hasLostSender tells whether a build has shared the loading of an image or archive with
// a run that died while sending it. BuildKit keeps only the text of such an error.
func hasLostSender(err error) bool {
	_, exited := errors.AsType[*gatewaypb.ExitError](err)
	return err != nil && !exited && lostSession.MatchString(err.Error())
}

// export is a request of its own, as only a whole request can end in an exporter.
func (e *execution) export(
	ctx context.Context, step *job.Step, mark string, log io.Writer, frontend translate.Frontend, writers mountWriters,
) (image *job.Image, err error) {
	options, err := e.solveOptions(buildSecrets{step: step, values: e.Secrets})
	if err != nil {
		return nil, err
	}
	display, err := progressui.NewDisplay(log, progressui.PlainMode)
	if err != nil {
		return nil, err
	}
	stream, streamEnd := io.Pipe()
	options.Frontend = "dockerfile.v0"
	options.FrontendAttrs = frontend.Options
	options.FrontendInputs = frontend.Inputs
	options.SharedKey = stepcall.MarkSessionKey(mark)
	options.SourcePolicy = e.buildPolicy()
	options.Exports = []buildkit.ExportEntry{{
		Type:   buildkit.ExporterOCI,
		Attrs:  map[string]string{"rewrite-timestamp": "true"},
		Output: func(map[string]string) (io.WriteCloser, error) { return streamEnd, nil },
	}}

	var readErr error
	var group errgroup.Group
	status := make(chan *buildkit.SolveStatus)
	shown := make(chan *buildkit.SolveStatus)
	group.Go(func() error {
		defer close(shown)
		for news := range status {
			writers.follow(news)
			shown <- keepDockerfileSteps(news)
		}
		return nil
	})
	group.Go(func() error {
		// It ends with the channel, and so never leaves the solve waiting.
		_, err := display.UpdateFrom(context.WithoutCancel(ctx), shown)
		return err
	})
	group.Go(func() error {
		image, readErr = images.ReadArchive(e.Blobs, stream)
		return stream.CloseWithError(readErr)
	})
	_, err = e.Daemon.BuildKit.Solve(ctx, nil, options, status)
	_ = streamEnd.CloseWithError(err)
	if displayErr := group.Wait(); fault.IsDiskFull(readErr) {
		return nil, readErr
	} else if err = cmp.Or(err, readErr, displayErr); err != nil {
		return nil, err
	}
	return image, nil
}

// keepDockerfileSteps leaves out how Ingot brought the files in. The frontend's
// own steps have their stage in brackets.
func keepDockerfileSteps(status *buildkit.SolveStatus) *buildkit.SolveStatus {
	// The display passes over the news of a vertex that it has not seen.
	status.Vertexes = slices.DeleteFunc(status.Vertexes, func(v *buildkit.Vertex) bool {
		return !strings.HasPrefix(v.Name, "[") ||
			strings.HasPrefix(v.Name, "[internal]") || strings.HasPrefix(v.Name, "[context ")
	})
	return status
}

// buildPolicy keeps the daemon, which fetches for a Dockerfile, to what the job itself may reach.
func (e *execution) buildPolicy() *policy.Policy {
	// Every image is pinned, and comes from the store.
	denied := []string{`^docker-image://`}
	// Ingot's daemon has said what the job gets. On another machine, its own setting decides.
	loopback := e.outcome.HostLoopback || e.Daemon.Stock && e.HostLoopback
	if e.Spec.Sandbox.NoNetwork {
		denied = append(denied, `^(https?|git)://`)
	} else if !loopback {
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

// buildFailure blames the Dockerfile, unless the machine is the cause.
func (e *execution) buildFailure(ctx context.Context, step *job.Step, log *stepLog, err error) (*job.Failure, error) {
	if cause := e.Daemon.Explain(ctx, findDamage(e.Blobs, err)); fault.Fix(cause) != "" ||
		fault.IsDiskFull(cause) || errors.Is(cause, cas.ErrDamaged) || hasLostSender(err) {
		return nil, cause
	}
	text := strings.TrimPrefix(err.Error(), "failed to solve: ")
	failure := &job.Failure{Message: "the build failed: " + text}
	if sources := errdefs.Sources(err); len(sources) > 0 && len(sources[0].Ranges) > 0 {
		failure.Message = fmt.Sprintf("the build failed at line %d of its Dockerfile: %s",
			sources[0].Ranges[0].Start.Line, text)
	}
	log.result.ExitCode = 1
	if exit, exited := errors.AsType[*gatewaypb.ExitError](err); exited {
		log.result.ExitCode = int(exit.ExitCode)
	}
	switch {
	case strings.Contains(text, syscall.ENOMEM.Error()):
		return outOfMemory(e.Spec, step, log.result.ExitCode), nil
	case strings.Contains(text, "denied by policy"):
		failure.Fix = "a build reaches only what its job's steps could, and only images that ingot can find in the Dockerfile"
	case log.result.ExitCode == gatewaypb.UnknownExitStatus && len(step.Build.Platforms) > 0:
		failure.Fix = "to RUN for another platform, " + emulatorFix
	}
	return failure, nil
}
