package buildkit

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/job"
)

// keptOutput is how much of the start of a process's output is kept. It has room for runc's reason not to start.
const keptOutput = 512

// Process describes one execution of a step's script to an Executor.
type Process struct {
	Step *job.Step
	// Request describes the execution in the terms of Ingot's daemon.
	Request daemon.WatchRequest
	// After names the filesystem that the process starts from.
	After job.Execution
	// Limit is as in sandbox.Script.
	Limit time.Duration
	// Volumes maps the name of each cache mount to the id of its volume.
	Volumes map[string]string
	// Context ends when the process must be killed.
	Context context.Context
	// Solve has BuildKit execute the process, and returns when the process has exited and its filesystem is stored.
	Solve func(context.Context) error
	// Exit is set by Handle. An Executor may add what it learns about the cache mounts afterwards.
	Exit *daemon.Exit

	job     *sandbox.Job
	monitor sandbox.Monitor
	// canceled ends when the process is to get TERM.
	canceled    context.Context
	kill        context.CancelFunc
	started     atomic.Bool
	firstOutput []byte
}

// newProcess returns a process for the step, which is cancelled by the context. The caller must call its kill.
func (s *step) newProcess(ctx context.Context, script sandbox.Script) *Process {
	a := s.attempt
	next := s.before.chain.Run(s.spec, s.settings(script.Execution, script.Unrepeatable))
	p := &Process{
		Step:     s.spec,
		Request:  a.watchRequest(s.index, script.Execution, script.Exported),
		After:    s.before.name,
		Limit:    script.Limit,
		Volumes:  a.mounts.Volumes(),
		Solve:    func(ctx context.Context) error { return a.moveTo(ctx, next, script.Execution) },
		job:      a.job,
		monitor:  script.Monitor,
		canceled: ctx,
	}
	p.Context, p.kill = context.WithCancel(script.Kill)
	return p
}

// HasStarted reports whether Handle has received the report of the process's start.
func (p *Process) HasStarted() bool { return p.started.Load() }

// Handle takes one report on the process. If it fails, the process must be killed.
func (p *Process) Handle(report daemon.StepReport) error {
	switch {
	case report.Started:
		p.started.Store(true)
		p.monitor.Started()
		return nil
	case report.Exit != nil:
		p.monitor.Stopped()
		p.Exit = report.Exit
		return nil
	}
	room := keptOutput - len(p.firstOutput)
	p.firstOutput = append(p.firstOutput, report.Output[:min(len(report.Output), room)]...)
	_, err := p.monitor.Write(report.Output)
	return err
}

// OnCancel has terminate called if the step is cancelled while the process runs, to send it TERM. A process that has
// not started by then never does, as its Context ends. The Executor calls stop when it is done with the process.
func (p *Process) OnCancel(terminate func()) (stop func() bool) {
	return context.AfterFunc(p.canceled, func() {
		if !p.HasStarted() {
			p.kill()
			return
		}
		p.job.Waiting(fmt.Sprintf("stopping; the step has %s to end", sandbox.TermGrace), true)
		terminate()
	})
}

// describeExit converts the process's Exit to the runner's type.
func (p *Process) describeExit() *sandbox.Exit {
	exit := &sandbox.Exit{
		Code:        p.Exit.Code,
		DiskFull:    p.Exit.DiskFull,
		OutOfMemory: p.Exit.OutOfMemory,
		Env:         p.Exit.Env,
		Outputs:     p.Exit.Outputs,
		Disturbed:   p.Exit.Disturbed,
		Spared:      p.Exit.Spared,
	}
	if buildkiterr.CannotStart(string(p.firstOutput), "/bin/sh") {
		exit.Fix = "steps need /bin/sh, which this image lacks; use one that has a shell"
	}
	return exit
}
