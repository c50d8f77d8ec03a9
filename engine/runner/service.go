package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

const readyWithin = 60 * time.Second

// service is a running sidecar.
type service struct {
	*job.Service
	container gateway.Container
	onStock   bool
	// mayHaveConnected is true on a stock daemon once the service may have reached the outside.
	mayHaveConnected atomic.Bool
	// exited is closed when its main process has ended, for the reason in exitErr.
	exited  chan struct{}
	exitErr error

	mu  sync.Mutex
	log *stepLog
}

// Write never fails: all of a job's services share one stream, which an error would end.
func (s *service) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log != nil {
		_, _ = s.log.Write(p)
	}
	return len(p), nil
}

func (s *service) Close() error { return nil }

// notReady is a service's own failure.
type notReady struct {
	service, message string
}

func (n *notReady) Error() string { return fmt.Sprintf("service %s %s", n.service, n.message) }

// startServices returns when all are ready, or the job has failed because one is not.
func (e *execution) startServices(ctx context.Context, specs []job.Service) error {
	var names []string
	for i := range specs {
		if err := e.startService(ctx, &specs[i]); err != nil {
			return e.blameService(err)
		}
		names = append(names, specs[i].Name)
	}
	e.waiting(e.Spec, "waiting for the services "+strings.Join(names, ", "), true)
	group, waiting := errgroup.WithContext(ctx)
	began := time.Now()
	limit := min(readyWithin, max(0, e.Spec.Timeout-e.used))
	for _, s := range e.services {
		group.Go(func() error { return s.awaitReady(waiting, limit) })
	}
	err := group.Wait()
	e.used += time.Since(began)
	return e.blameService(err)
}

func (e *execution) blameService(err error) error {
	if failure, failed := errors.AsType[*notReady](err); failed {
		e.fail(job.Failure{Message: failure.Error(), Service: failure.service})
		return nil
	}
	return err
}

func (e *execution) startService(ctx context.Context, spec *job.Service) error {
	root, err := e.reference(ctx, translate.Service(e.Spec, spec))
	if err != nil {
		return err
	}
	s := &service{Service: spec, exited: make(chan struct{})}
	request := gateway.NewContainerRequest{
		Mounts:   []gateway.Mount{{Dest: "/", MountType: pb.MountType_BIND, Ref: root}},
		Hostname: spec.Name,
	}
	s.onStock = e.stock != nil
	if !s.onStock {
		request.ExtraHosts = []*pb.HostIP{{Host: "network", IP: e.network.String()}}
	} else {
		for name, address := range e.stock.Services {
			request.ExtraHosts = append(request.ExtraHosts, &pb.HostIP{Host: name, IP: address.String()})
		}
	}
	s.container, err = e.gateway.NewContainer(e.life, request)
	if err != nil {
		return err
	}
	s.log, err = e.newQuietLog(spec.Name, io.Discard)
	if err != nil {
		return err
	}
	e.services = append(e.services, s)
	e.started = true
	s.log.begin()
	process, err := s.container.Start(e.life, s.request(spec.Args, s))
	go func() {
		defer close(s.exited)
		s.exitErr = err
		if err == nil {
			s.exitErr = process.Wait()
		}
	}()
	if s.onStock {
		go s.watchForRouter(e.life)
		return e.findAddress(ctx, s)
	}
	return nil
}

func (s *service) request(args []string, output io.WriteCloser) gateway.StartRequest {
	request := gateway.StartRequest{Args: args, User: s.User, Cwd: s.Workdir, Stdout: output, Stderr: output}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		request.Env = append(request.Env, name+"="+s.Env[name])
	}
	if s.Privileged {
		request.SecurityMode = pb.SecurityMode_INSECURE
	}
	return request
}

// checkOutput keeps the start of what a readiness check prints.
type checkOutput struct {
	mu   sync.Mutex
	text []byte
}

func (c *checkOutput) Write(p []byte) (int, error) {
	const enough = 300
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, p[:min(len(p), enough-len(c.text))]...)
	return len(p), nil
}

func (c *checkOutput) Close() error { return nil }

func (c *checkOutput) firstLine() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	line, _, _ := strings.Cut(strings.TrimSpace(string(c.text)), "\n")
	return line
}

// check runs the readiness command once. Its error says what the command printed.
func (s *service) check(ctx context.Context) error {
	var output, failure checkOutput
	request := s.request(s.Ready, &output)
	request.Env = append(request.Env, stepcall.CheckVariable)
	request.Stderr = &failure
	if s.onStock {
		request.Args = append([]string{"/bin/sh", "-c", `"$@" 2>&1 || echo "exit code $?" >&2`, "ready"}, s.Ready...)
	}
	process, err := s.container.Start(ctx, request)
	if err == nil {
		err = process.Wait()
	}
	if err == nil && failure.firstLine() != "" {
		return errors.New(cmp.Or(output.firstLine(), failure.firstLine()))
	}
	return err
}

func (s *service) awaitReady(ctx context.Context, limit time.Duration) error {
	if len(s.Ready) == 0 {
		return nil
	}
	deadline := time.After(limit)
	var last error
	for pause := time.Duration(0); ; pause = min(2*pause+25*time.Millisecond, time.Second/2) {
		// A check that hangs ends with its container.
		checked := make(chan error, 1)
		timer := time.AfterFunc(pause, func() { checked <- s.check(ctx) })
		select {
		case last = <-checked:
			if last == nil {
				return nil
			}
			continue
		case <-s.exited:
			last = &notReady{s.Name, s.ending() + " before it was ready"}
		case <-deadline:
			last = &notReady{
				s.Name, fmt.Sprintf("was not ready within %s: %v", limit.Round(time.Millisecond),
					cmp.Or(last, errors.New("its check hangs"))),
			}
		case <-ctx.Done():
			last = ctx.Err()
		}
		timer.Stop()
		return last
	}
}

// ending describes how the service's process has ended.
func (s *service) ending() string {
	exit, hasCode := errors.AsType[*gatewaypb.ExitError](s.exitErr)
	switch {
	case s.exitErr == nil:
		return "exited with code 0"
	case hasCode && exit.ExitCode != gatewaypb.UnknownExitStatus:
		return fmt.Sprintf("exited with code %d", exit.ExitCode)
	}
	return fmt.Sprintf("could not run (%v)", s.exitErr)
}

// stopServices kills them, and stores their logs.
func (e *execution) stopServices(ctx context.Context) {
	for _, s := range e.services {
		crashed := false
		select {
		case <-s.exited:
			crashed = s.exitErr != nil
			if ctx.Err() == nil && (e.outcome.Failure == nil || e.outcome.Failure.Service != s.Name) {
				e.warn(fmt.Sprintf("service %s %s while the job was running", s.Name, s.ending()))
			}
		default:
		}
		_ = s.container.Release(ctx)
		select {
		case <-s.exited:
		case <-ctx.Done():
		}
		s.mu.Lock()
		result, _ := s.log.finish()
		s.log.close()
		s.log = nil
		s.mu.Unlock()
		if crashed {
			result.Status = job.Failed
		}
		e.outcome.Services = append(e.outcome.Services, result)
	}
	e.services = nil
}
