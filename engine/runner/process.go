package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
)

const (
	logMediaType = "application/vnd.ingot.log.v1"
	// timedOutCode is the exit code of the wrapper when the time is up.
	timedOutCode = 124
	// backstop is how long after its time-out a step is killed outright. That
	// loses its reports, and happens only if the step has disabled its wrapper.
	backstop = 10 * time.Second
)

var (
	errBackstop = errors.New("the step ignored its time-out")
	errNoSpace  = syscall.ENOSPC
)

// process follows one execution of a step.
type process struct {
	execution *execution
	index     int
	ctx       context.Context
	cancel    context.CancelCauseFunc
	limit     time.Duration
	timer     *time.Timer

	blob   *cas.Writer
	output *secret.Writer
	// opening is the start of the output, where runc says why it could not start.
	opening []byte
	result  job.StepResult
	exit    *daemon.Exit
}

func (e *execution) newProcess(ctx context.Context, index int) (*process, error) {
	step := &e.Spec.Steps[index]
	blob, err := e.Blobs.Create()
	if err != nil {
		return nil, err
	}
	p := &process{execution: e, index: index, blob: blob, result: job.StepResult{Name: step.Name, Status: job.Passed}}
	p.output = e.Masked.Writer(io.MultiWriter(blob, eventWriter{ctx, e.Events, e.Spec.Name, index}))
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	if p.limit = max(e.Spec.Timeout-e.used, time.Nanosecond); step.Timeout > 0 {
		p.limit = min(p.limit, step.Timeout)
	}
	// Not every sleep takes a fraction.
	e.timeout.Store(int64((p.limit + time.Second - 1) / time.Second))
	return p, nil
}

func (p *process) handle(report daemon.StepReport) error {
	e := p.execution
	switch {
	case report.Started:
		e.started, p.result.Started = true, time.Now()
		p.timer = time.AfterFunc(p.limit+backstop, func() { p.cancel(errBackstop) })
		e.Events(job.StepStarted{Job: e.Spec.Name, Step: p.index})
	case report.Exit != nil:
		p.timer.Stop()
		p.exit, p.result.ExitCode, p.result.Duration = report.Exit, report.Exit.Code, time.Since(p.result.Started)
	default:
		const enough = 512
		p.opening = append(p.opening, report.Output[:min(len(report.Output), enough-len(p.opening))]...)
		_, err := p.output.Write(report.Output)
		return err
	}
	return nil
}

// failure returns the verdict on a process that did not end well, or nil.
func (p *process) failure() *job.Failure {
	spec := p.execution.Spec
	step := &spec.Steps[p.index]
	switch {
	case errors.Is(context.Cause(p.ctx), errBackstop), p.exit != nil && p.exit.Code == timedOutCode && p.result.Duration >= p.limit:
		p.result.ExitCode = timedOutCode
		message := fmt.Sprintf("step %q timed out after %s", step.Name, step.Timeout)
		if p.limit != step.Timeout {
			message = fmt.Sprintf("the job timed out after %s, in step %q", spec.Timeout, step.Name)
		}
		return &job.Failure{Message: fmt.Sprintf("%s (exit code %d)", message, timedOutCode), Fix: "raise `timeout:` if it needs longer"}
	case p.exit == nil || p.exit.Code == 0:
		return nil
	}
	failure := &job.Failure{Message: fmt.Sprintf("step %q failed with exit code %d", step.Name, p.exit.Code)}
	if opening := string(p.opening); strings.Contains(opening, "unable to start container process") && strings.Contains(opening, `"/bin/sh"`) {
		failure.Fix = "steps need /bin/sh, which this image lacks; use one that has a shell"
	}
	return failure
}

// finish stores the log, and returns the step's result.
func (p *process) finish() (job.StepResult, error) {
	if p.exit == nil && !p.result.Started.IsZero() {
		p.result.Duration = time.Since(p.result.Started)
	}
	p.execution.used += p.result.Duration
	// What a cancelled step printed last is stored, even if no one is told.
	if err := p.output.Close(); len(p.opening) == 0 || err != nil && !errors.Is(err, context.Canceled) {
		return p.result, err
	}
	log, err := p.blob.Commit(logMediaType)
	if err == nil {
		p.result.Log = &log
	}
	return p.result, err
}

func (p *process) close() {
	if p.timer != nil {
		p.timer.Stop()
	}
	p.cancel(nil)
	p.blob.Close()
}
