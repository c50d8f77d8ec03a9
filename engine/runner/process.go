package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

const (
	timedOutCode = daemon.TimedOutCode
	// backstop is how long after its time-out a step is killed outright. That
	// loses its filesystem, and happens only if the step has disabled its wrapper.
	backstop = 10 * time.Second
	// cleanupTime is what a step has, at least, when it runs after a failure.
	cleanupTime = 5 * time.Minute
)

var errTimeUp = errors.New("the step's time is up")

// process follows one try at a step.
type process struct {
	execution *execution
	step      *job.Step
	log       *stepLog
	ctx       context.Context
	cancel    context.CancelCauseFunc
	limit     time.Duration
	timer     *time.Timer

	hasBegun atomic.Bool
	began    time.Time
	took     time.Duration
	// opening is the start of the output, where runc says why it could not start.
	opening []byte
	exit    *daemon.Exit
}

func (e *execution) newProcess(ctx context.Context, step *job.Step, log *stepLog) *process {
	p := &process{execution: e, step: step, log: log, limit: max(e.Spec.Timeout-e.used, time.Nanosecond)}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	if e.outcome.Status != job.Passed {
		p.limit = max(p.limit, cleanupTime)
	}
	if step.Timeout > 0 {
		p.limit = min(p.limit, step.Timeout)
	}
	// Not every sleep takes a fraction.
	e.timeout.Store(int64((p.limit + time.Second - 1) / time.Second))
	return p
}

// begin starts the clock. The process is cancelled once it is grace past its limit.
func (p *process) begin(grace time.Duration) {
	p.execution.started = true
	p.began = time.Now()
	p.log.result.ExitCode = 0
	p.execution.hasRun.Store(true)
	p.hasBegun.Store(true)
	p.timer = time.AfterFunc(p.limit+grace, func() { p.cancel(errTimeUp) })
	p.log.begin()
}

// end stops the clock, if it runs.
func (p *process) end() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer, p.took = nil, time.Since(p.began)
		p.execution.used += p.took
		p.log.result.Duration += p.took
	}
}

func (p *process) handle(report daemon.StepReport) error {
	switch {
	case report.Started:
		p.begin(backstop)
	case report.Exit != nil:
		p.end()
		p.exit = report.Exit
		p.log.result.ExitCode = report.Exit.Code
	default:
		const enough = 512
		p.opening = append(p.opening, report.Output[:min(len(report.Output), enough-len(p.opening))]...)
		_, err := p.log.Write(report.Output)
		return err
	}
	return nil
}

// failure returns the verdict on a process that did not end well, or nil.
func (p *process) failure() *job.Failure {
	spec := p.execution.Spec
	step := p.step
	switch {
	case errors.Is(context.Cause(p.ctx), errTimeUp), p.exit != nil && p.exit.Code == timedOutCode && p.took >= p.limit:
		p.log.result.ExitCode = timedOutCode
		message := fmt.Sprintf("step %q timed out after %s", step.Name, p.limit)
		if p.limit != step.Timeout && p.execution.outcome.Status == job.Passed {
			message = fmt.Sprintf("the job timed out after %s, in step %q", spec.Timeout, step.Name)
		}
		return &job.Failure{
			Message: fmt.Sprintf("%s (exit code %d)", message, timedOutCode),
			Fix:     "raise `timeout:` if it needs longer",
		}
	case p.exit == nil || p.exit.Code == 0:
		return nil
	case p.exit.OutOfMemory:
		return outOfMemory(spec, step, p.exit.Code)
	}
	failure := &job.Failure{Message: fmt.Sprintf("step %q failed with exit code %d", step.Name, p.exit.Code)}
	if opening := string(p.opening); strings.Contains(opening, "unable to start container process") &&
		strings.Contains(opening, `"/bin/sh"`) {
		failure.Fix = "steps need /bin/sh, which this image lacks; use one that has a shell"
	}
	return failure
}

func outOfMemory(spec *job.Spec, step *job.Step, code int) *job.Failure {
	failure := &job.Failure{
		Message: fmt.Sprintf("step %q ran out of memory and was killed (exit code %d)", step.Name, code),
		Fix:     "run fewer jobs at a time, with -j",
	}
	if limit := spec.Sandbox.Memory; limit > 0 {
		failure.Fix = "raise `resources: {memory: …}`, which is " + units.BytesSize(float64(limit))
	}
	return failure
}

func (p *process) close() {
	p.end()
	p.cancel(nil)
}
