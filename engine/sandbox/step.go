package sandbox

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

const (
	// TermGrace is the time from TERM to KILL for a step that is cancelled or out of time.
	TermGrace = 5 * time.Second
	// TimedOutCode is the exit code of a step that has been ended at its time limit.
	TimedOutCode = daemon.TimedOutCode
	// MaxExport is how many bytes are read from $INGOT_ENV and from $INGOT_OUTPUT. It is the size limit plus one, so
	// reading that many bytes shows that the file is too large.
	MaxExport = daemon.MaxExport
)

// ErrTimeUp is the cause with which a Kill context ends when its process has outlived its time limit.
var ErrTimeUp = errors.New("the step's time is up")

// Step is one step of an Attempt. The step's source and artifacts must be in the workspace after Skip, Run, Build or a
// successful StepCache.Reuse. A sandbox may add them as early as BeginStep.
type Step interface {
	// Skip runs nothing.
	Skip()
	// Run runs the step's script, and returns when the process has ended. The runner calls it again for a retry, which
	// starts from the filesystem before the step if the sandbox can restore that.
	//
	// When the context ends, the process gets TERM, and KILL after TermGrace. A process that has not started by then
	// need not start.
	Run(ctx context.Context, script Script) (Termination, error)
	// Build builds the step's image.
	Build(ctx context.Context, build Build) (Built, error)
	// Cache returns the records of the step's executions. A sandbox that keeps no filesystems returns NoStepCache.
	Cache() StepCache
}

// Monitor follows one process for the runner, which keeps the clock and the log. Its methods may be called from any
// goroutine, one at a time, until Run or Build returns.
type Monitor interface {
	// Started says that the process has begun, and so may have had side effects.
	Started()
	// Writer takes the process's output, unmasked. If a write fails, the process must be killed.
	io.Writer
	// Remark adds a line of Ingot's own to the output.
	Remark(text string)
	// Stopped says that the process has ended.
	Stopped()
}

// Script says how to run a step's script once.
type Script struct {
	// Execution names the process and the filesystem that it leaves. No other process has the same name.
	Execution job.Execution
	// Exported holds NAME=VALUE for what earlier steps wrote to $INGOT_ENV. It overrides the step's Env, and may hold
	// secrets.
	Exported []string
	// Unrepeatable is true where no later run will use the filesystem that the process leaves.
	Unrepeatable bool
	// Limit is a whole number of seconds. After that time the process gets TERM and then KILL, and its exit code is
	// TimedOutCode.
	Limit time.Duration
	// Kill is a context that ends when the process must be killed at once.
	Kill    context.Context
	Monitor Monitor
}

// Termination says how a script has ended. Both fields are nil for a process that was killed or lost.
type Termination struct {
	// Exit is set if the process has exited.
	Exit *Exit
	// Failure is set if the process could not start through a fault of the pipeline's, such as an unknown user.
	Failure *job.Failure
}

// Exit describes a process that has exited.
type Exit struct {
	Code int
	// Fix is advice for a Code other than 0, if the sandbox knows the cause.
	Fix                   string
	DiskFull, OutOfMemory bool
	// Env and Outputs are the contents of $INGOT_ENV and $INGOT_OUTPUT, cut off after MaxExport bytes.
	Env, Outputs []byte
	// Disturbed is true where the process has shared a cache mount with one that was cut off, and may have read
	// half-written files.
	Disturbed bool
	// Spared is true if the process got an empty spare folder in place of a cache mount that held half-written files.
	Spared bool
}

// Build says how to build a step's image.
type Build struct {
	// Kill is a context that ends when the build must be stopped. That is also the only time limit that a build has.
	Kill    context.Context
	Monitor Monitor
	// Inspect must be called with the finished image. If it returns a failure, the image holds a secret, and no later
	// build may reuse its layers.
	Inspect func(*job.Image) (*job.Failure, error)
}

// Built says how a build has ended.
type Built struct {
	// Image is in the store. It is nil unless the build has passed.
	Image *job.Image
	// OldestLayer is the earliest time at which a layer of the image may have been built. It is zero for a build that
	// has not started.
	OldestLayer time.Time
	// Code is the exit code of the instruction that has failed.
	Code int
	// At most one of the following gives the cause of a failure.
	TimedOut, OutOfMemory bool
	Failure               *job.Failure
}

// StepCache stores the executions of one step for reuse. The runner calls Reuse first, and Close last. If the step
// had to execute, the runner calls at most one of Save, Abandon and Revoke in between.
//
// Once an attempt is unrepeatable, no later run can arrive at the same filesystem. The runner uses no StepCache for
// the steps that begin after that.
type StepCache interface {
	// Reuse looks for an earlier execution whose filesystem still exists. If there is one, Reuse moves the attempt on
	// to that filesystem, and calls replay with the record.
	Reuse(ctx context.Context, replay func(cache.Step) error) (reused bool, err error)
	// Save records an execution that has passed, for later runs to reuse.
	Save(record cache.Step) error
	// Abandon is for an execution that has passed but must not be reused, as it has connected to a host that
	// `downloads` does not allow. It records those connections, and lets the daemon delete the execution's filesystem.
	Abandon(ctx context.Context, record cache.Step) error
	// Revoke is for an execution that has failed. It invalidates the step's records on all hosts, so that no earlier
	// pass is reused. Forgetting a record, which Reuse does before every execution, affects only this host.
	Revoke() error
	// Close lets other jobs that wait for the same step go on.
	Close()
}

// NoStepCache is the StepCache that holds nothing.
type NoStepCache struct{}

// Reuse finds nothing.
func (NoStepCache) Reuse(context.Context, func(cache.Step) error) (bool, error) { return false, nil }

// Save does nothing.
func (NoStepCache) Save(cache.Step) error { return nil }

// Abandon does nothing.
func (NoStepCache) Abandon(context.Context, cache.Step) error { return nil }

// Revoke does nothing.
func (NoStepCache) Revoke() error { return nil }

// Close does nothing.
func (NoStepCache) Close() {}
