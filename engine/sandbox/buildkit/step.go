package buildkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/cachemount"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/imagebuild"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// step implements sandbox.Step.
type step struct {
	attempt  *attempt
	index    int
	spec     *job.Step
	key      job.Key
	archives map[digest.Digest]archive.Files
	// before is where the attempt stood when the step began. Each of the step's processes starts from there.
	before position
}

// settings returns what translate needs for an execution of the step.
func (s *step) settings(execution job.Execution, unrepeatable bool) translate.Settings {
	settings := s.attempt.settings(execution, unrepeatable)
	settings.Archives = s.archives
	return settings
}

// addFilesOnly adds the step's source and artifacts to the filesystem from before the step, without running anything.
// The result becomes the attempt's position, under the given name.
func (s *step) addFilesOnly(name job.Execution) {
	s.attempt.position = position{chain: s.before.chain.AddFiles(s.spec, s.settings("", false)), name: name}
}

// Skip adds only the step's files. The step's key describes those completely, and so can name the new filesystem.
func (s *step) Skip() {
	s.attempt.skipped[s.index] = true
	s.addFilesOnly(job.Execution(s.key))
}

// Build builds the step's image. Like Skip, it adds only the step's files to the job's filesystem.
func (s *step) Build(ctx context.Context, request sandbox.Build) (sandbox.Built, error) {
	a := s.attempt
	s.addFilesOnly(job.Execution(s.key))
	lowering := a.driver.Lowering()
	builder := imagebuild.Builder{
		Client:       a.client,
		Backend:      a.backend,
		Reporter:     a.reporter,
		Life:         a.life,
		Index:        s.index,
		Skipped:      a.skipped,
		HasServices:  len(a.services) > 0,
		HostLoopback: a.driver.HostLoopback(),
		Chain:        a.position.chain,
		Files:        a.Files,
		Settings:     translate.BuildSettings{Network: lowering.Network, Stock: lowering.Stock},
	}
	return builder.Build(ctx, request)
}

func (s *step) Run(ctx context.Context, script sandbox.Script) (sandbox.Termination, error) {
	a := s.attempt
	if err := a.mounts.NoteWriter(s.index, s.key); err != nil {
		return sandbox.Termination{}, err
	}
	a.mounts.Sync(ctx, a.uploads)

	a.position = s.before
	a.timeout.Store(int64(script.Limit / time.Second))
	p := s.newProcess(ctx, script)
	defer p.kill()
	err := a.driver.Execute(p)
	noteErr := s.noteWrites(p)
	err = cmp.Or(err, noteErr)
	if p.Exit != nil {
		s.warnOfLeaks(p.Exit)
		return sandbox.Termination{Exit: p.describeExit()}, err
	}
	if err == nil {
		return sandbox.Termination{}, errors.New("the daemon did not execute the step")
	}

	// The process has left no filesystem, so later steps get the one from before it. The exception is a cancel before
	// the process started. The attempt then stays where it is, because the clean-up begins this step again to skip it.
	failure, err := explainSetup(s.spec, err)
	if p.HasStarted() || (failure != nil && ctx.Err() == nil) {
		s.addFilesOnly(s.before.name)
	}
	return sandbox.Termination{Failure: failure}, err
}

// noteWrites records what a process that has ended may have done to the job's cache mounts.
func (s *step) noteWrites(p *Process) error {
	var intact []string
	if p.Exit != nil {
		intact = p.Exit.Intact
	}
	return s.attempt.mounts.NoteWrites(s.index, intact)
}

// watchRequest announces an execution of the step at an index to the daemon.
func (a *attempt) watchRequest(index int, execution job.Execution, exported []string) daemon.WatchRequest {
	request := daemon.WatchRequest{
		Execution: execution,
		Step:      fmt.Sprint(a.job.Spec.Name, "/", cachemount.Position(a.job.Spec, index)),
		Network:   a.driver.Lowering().Network,
		Env:       exported,
		Exposed:   a.hasSeenSecret(index),
	}
	a.mounts.Describe(&request, index)
	return request
}

func (s *step) warnOfLeaks(exit *daemon.Exit) {
	const message = "step %q wrote a secret to the cache %q, so nothing that it wrote there is kept"
	for _, mount := range s.attempt.job.Spec.Sandbox.Caches {
		if slices.Contains(exit.Leaked, mount.Path) {
			s.attempt.reporter.Warn(fmt.Sprintf(message, s.spec.Name, mount.Name))
		}
	}
}

// ImageError says that a job's image lacks a program that an Executor needs. It fails the step.
type ImageError struct {
	Err error
	// Fix says what the image needs.
	Fix string
}

func (e *ImageError) Error() string { return e.Err.Error() }

// explainSetup classifies the error of a process that has not exited. The result is a failure where the pipeline is to
// blame, and otherwise an error.
func explainSetup(spec *job.Step, err error) (*job.Failure, error) {
	if lacking, ok := errors.AsType[*ImageError](err); ok {
		return &job.Failure{Message: fmt.Sprintf("step %q cannot start: %v", spec.Name, err), Fix: lacking.Fix}, nil
	}

	class := buildkiterr.Classify(err)
	if errors.Is(class, buildkiterr.ErrUser) {
		return &job.Failure{
			Message: fmt.Sprintf("step %q cannot run as %s", spec.Name, spec.User),
			Fix: "name a user that the image or an earlier step has, or give a number; " +
				"a change of user also needs chown in the image",
		}, nil
	}
	if errors.Is(class, buildkiterr.ErrWorkdir) {
		return &job.Failure{
			Message: fmt.Sprintf("step %q cannot use %s as its workdir", spec.Name, spec.Workdir),
			Fix:     "name a folder, not a file",
		}, nil
	}
	if device, ok := errors.AsType[*buildkiterr.DeviceError](class); ok {
		return nil, fault.WithFix(errors.New("this machine lacks a device: "+device.Detail),
			"describe it in /etc/cdi, as `nvidia-ctk cdi generate` does for a GPU")
	}
	// BuildKit sees a step fail only on a stock daemon, and only if its wrapper cannot start or is killed.
	if code, exited := buildkiterr.ExitCode(err); exited && code != buildkiterr.UnknownExitCode {
		return &job.Failure{
			Message: fmt.Sprintf("step %q was killed, or could not start (exit code %d)", spec.Name, code),
			Fix:     "it may have run out of memory, or its image may lack /bin/sh",
		}, nil
	}
	return nil, err
}
