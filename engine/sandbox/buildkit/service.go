package buildkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// Service is a container of BuildKit's gateway. It implements sandbox.Service.
type Service struct {
	Spec *job.Service

	attempt   *attempt
	container gateway.Container
	// exited is closed when the main process has ended, for the reason in exitErr.
	exited  chan struct{}
	exitErr error
}

func (a *attempt) NewService(ctx context.Context, spec *job.Service) (sandbox.Service, error) {
	root, err := solve.Chain(ctx, a.gateway, translate.Service(a.job.Spec, spec))
	if err != nil {
		return nil, err
	}
	container, err := a.gateway.NewContainer(a.life, gateway.NewContainerRequest{
		Mounts:     []gateway.Mount{{Dest: "/", MountType: pb.MountType_BIND, Ref: root}},
		Hostname:   spec.Name,
		ExtraHosts: a.driver.ServiceHosts(),
	})
	if err != nil {
		return nil, err
	}
	return &Service{Spec: spec, attempt: a, container: container, exited: make(chan struct{})}, nil
}

// Start implements sandbox.Service. A process that cannot start counts as one that has exited.
func (s *Service) Start(ctx context.Context, output io.Writer) error {
	a := s.attempt
	a.services = append(a.services, s)
	process, err := s.container.Start(a.life, s.request(s.Spec.Args, output))
	if err != nil {
		s.noteExit(err)
	} else {
		go func() { s.noteExit(process.Wait()) }()
	}
	return a.driver.ServiceStarted(ctx, s)
}

func (s *Service) noteExit(err error) {
	s.exitErr = err
	close(s.exited)
}

// request describes a process that has the service's user, workdir and variables.
func (s *Service) request(args []string, output io.Writer) gateway.StartRequest {
	request := gateway.StartRequest{
		Args:   args,
		User:   s.Spec.User,
		Cwd:    s.Spec.Workdir,
		Stdout: solve.NopCloser(output),
		Stderr: solve.NopCloser(output),
	}
	for _, name := range slices.Sorted(maps.Keys(s.Spec.Env)) {
		request.Env = append(request.Env, name+"="+s.Spec.Env[name])
	}
	if s.Spec.Privileged {
		request.SecurityMode = pb.SecurityMode_INSECURE
	}
	return request
}

// Exec runs a further process in the service's container, and waits for its end.
func (s *Service) Exec(ctx context.Context, args []string, output io.Writer) error {
	return s.run(ctx, s.request(args, output))
}

func (s *Service) run(ctx context.Context, request gateway.StartRequest) error {
	process, err := s.container.Start(ctx, request)
	if err != nil {
		return err
	}
	return process.Wait()
}

// Check implements sandbox.Service. BuildKit ends a whole container when any of its processes fails. So a check is made
// to exit with 0, with all its output on standard output, and its failure is reported on standard error.
func (s *Service) Check(ctx context.Context) error {
	var output, failure solve.Head
	request := s.request(s.attempt.driver.ReadyCommand(s.Spec.Ready), &output)
	request.Env = append(request.Env, stepcall.CheckVariable)
	request.Stderr = solve.NopCloser(&failure)
	if err := s.run(ctx, request); err != nil {
		return err
	}

	reason := failure.FirstLine()
	if reason == "" {
		return nil
	}
	printed := output.FirstLine()
	return errors.New(cmp.Or(printed, reason))
}

// Exited implements sandbox.Service.
func (s *Service) Exited() <-chan struct{} { return s.exited }

// Ending implements sandbox.Service.
func (s *Service) Ending() (how string, crashed bool) {
	if s.exitErr == nil {
		return "exited with code 0", false
	}
	if code, exited := buildkiterr.ExitCode(s.exitErr); exited && code != buildkiterr.UnknownExitCode {
		return fmt.Sprintf("exited with code %d", code), true
	}
	return fmt.Sprintf("could not run (%v)", s.exitErr), true
}

// Stop implements sandbox.Service.
func (s *Service) Stop(ctx context.Context) {
	a := s.attempt
	a.services = slices.DeleteFunc(a.services, func(other *Service) bool { return other == s })
	_ = s.container.Release(ctx)
	select {
	case <-s.exited:
	case <-ctx.Done():
	}
}
