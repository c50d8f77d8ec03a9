// Package imagebuild runs a step that builds an image, with BuildKit's Dockerfile frontend.
//
// A build has no step record. BuildKit caches its layers, and this package decides which of them a build may reuse,
// and which must be deleted because they may hold a secret.
//
// This package is not stable: only pipeline and job keep their exported names.
package imagebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// Backend is what the kinds of daemon do differently for a build.
type Backend interface {
	// TrackLayers is called before a build. Calling drop afterwards has the build's layers deleted, even if the context
	// has ended. Drop fails only if it leaves layers behind that may hold a secret.
	TrackLayers(ctx context.Context, generation string, mayHoldSecret bool) (drop func() error, err error)
}

// Builder runs one build step of an attempt.
type Builder struct {
	Client   solve.Client
	Backend  Backend
	Reporter sandbox.Reporter
	// Life is the context of the attempt, which outlasts a cancel. The build cleans up in it.
	Life context.Context

	// Index is that of the step in its job.
	Index int
	// Skipped holds the indexes of the earlier steps that have not run.
	Skipped map[int]bool
	// HasServices is true where the job's services are running.
	HasServices bool
	// HostLoopback is true where the job's steps can reach the loopback of their machine.
	HostLoopback bool

	// Chain is the job's filesystem with the step's own files. Files solves it in the attempt's session.
	Chain translate.Chain
	Files func(context.Context) (sandbox.Filesystem, error)
	// Settings gives the attempt's network. Build fills in the rest.
	Settings translate.BuildSettings
}

func (b *Builder) step() *job.Step { return &b.Client.Job.Spec.Steps[b.Index] }

// Build does what sandbox.Step.Build promises.
func (b *Builder) Build(ctx context.Context, request sandbox.Build) (sandbox.Built, error) {
	layers, err := b.chooseLayers()
	if err != nil {
		return sandbox.Built{}, err
	}
	if failure, err := b.checkContext(ctx); failure != nil || err != nil {
		return sandbox.Built{Failure: failure}, err
	}
	dropLayers, err := b.trackLayers(ctx, layers)
	if err != nil {
		return sandbox.Built{}, err
	}
	mounts, err := b.openMounts(ctx)
	if err != nil {
		return sandbox.Built{}, err
	}

	writers := mountWriters{}
	request.Monitor.Started()
	image, err := b.solveWithRestart(request, layers, mounts.prefix, writers)
	request.Monitor.Stopped()

	var built sandbox.Built
	switch {
	case errors.Is(context.Cause(request.Kill), sandbox.ErrTimeUp):
		built = sandbox.Built{TimedOut: true, Code: sandbox.TimedOutCode}
		err = nil
	case err == nil:
		built, err = inspect(image, request, layers)
	case ctx.Err() == nil:
		built, err = b.explain(ctx, err)
	}
	built.OldestLayer = layers.Began

	endedByItself := err == nil && ctx.Err() == nil && !isCutOff(built.Code) && len(writers) == 0
	mountsErr := mounts.close(endedByItself)
	// Layers that no later build can use may hold a secret.
	if !layers.reusable() {
		dropLayers()
	}
	return built, cmp.Or(err, mountsErr)
}

// isCutOff reports whether an exit code shows that the command was interrupted, and did not exit by itself.
func isCutOff(code int) bool {
	exit := daemon.Exit{Code: code}
	return exit.CutOff()
}

// solveWithRestart runs the build, and once more if it has shared the loading of an image or archive with a run that
// died while sending it.
func (b *Builder) solveWithRestart(
	request sandbox.Build,
	layers *layerCache,
	mountPrefix string,
	writers mountWriters,
) (*job.Image, error) {
	settings := b.Settings
	settings.Generation = layers.Name
	settings.Now = time.Now()
	settings.MountPrefix = mountPrefix
	frontend := b.Chain.Build(b.step().Build, settings)

	image, err := b.solve(request.Kill, frontend, layers.mark, request.Monitor, writers)
	class := buildkiterr.Classify(err)
	if !errors.Is(class, buildkiterr.ErrSessionLost) || request.Kill.Err() != nil {
		return image, err
	}
	// A build that reuses no layers may have side effects. It starts again only if no RUN can have begun.
	if !layers.reusable() && !errors.Is(class, buildkiterr.ErrBaseLookup) {
		return nil, err
	}
	return b.solve(request.Kill, frontend, layers.mark, request.Monitor, writers)
}

// inspect has the runner look at a finished image. If the runner refuses it, no layer of its generation is reused.
func inspect(image *job.Image, request sandbox.Build, layers *layerCache) (sandbox.Built, error) {
	failure, err := request.Inspect(image)
	if failure != nil {
		forgetErr := layers.forget()
		return sandbox.Built{Failure: failure}, errors.Join(err, forgetErr)
	}
	if err != nil {
		return sandbox.Built{}, err
	}
	return sandbox.Built{Image: image}, nil
}

// explain turns the error of a build into a failure of its Dockerfile, unless the machine is the cause.
func (b *Builder) explain(ctx context.Context, err error) (sandbox.Built, error) {
	class := buildkiterr.Classify(err)
	cause := b.Client.Daemon.Explain(ctx, solve.FindDamage(b.Client.Job.Blobs, err))
	machineIsCause := fault.Fix(cause) != "" || fault.IsDiskFull(cause) || errors.Is(cause, cas.ErrDamaged)
	if machineIsCause || errors.Is(class, buildkiterr.ErrSessionLost) {
		return sandbox.Built{}, cause
	}

	code, exited := buildkiterr.ExitCode(err)
	if !exited {
		code = 1
	}
	if errors.Is(class, buildkiterr.ErrOutOfMemory) {
		return sandbox.Built{Code: code, OutOfMemory: true}, nil
	}

	reason := buildkiterr.Message(err)
	failure := &job.Failure{Message: "the build failed: " + reason}
	if line, known := buildkiterr.SourceLine(err); known {
		failure.Message = fmt.Sprintf("the build failed at line %d of its Dockerfile: %s", line, reason)
	}
	switch {
	case errors.Is(class, buildkiterr.ErrSourceDenied):
		failure.Fix = "a build reaches only what its job's steps could, " +
			"and only images that ingot can find in the Dockerfile"
	case code == buildkiterr.UnknownExitCode && len(b.step().Build.Platforms) > 0:
		failure.Fix = "to RUN for another platform, " + solve.EmulatorFix
	}
	return sandbox.Built{Code: code, Failure: failure}, nil
}
