// Package proctree runs a command directly on the machine, so that none of its
// processes and none of its files stay behind.
package proctree

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"time"
)

const (
	// killedCode is what a shell reports for a process that got KILL.
	killedCode = 128 + 9
	// killWithin ends the wait for what cannot be killed, such as another user's process.
	killWithin = 10 * time.Second
)

// Command is a process to run. Its standard input is empty.
type Command struct {
	// Path is absolute, and Args starts with the program's name.
	Path      string
	Args, Env []string
	Dir       string
	// Output gets standard output and error, in their order. An error from it ends the command.
	Output io.Writer
	// After Limit, unless that is zero, all processes get TERM, and after Grace more, KILL.
	Limit, Grace time.Duration
	// Canceled brings the Limit forward to the moment when it is closed. It may be nil.
	Canceled <-chan struct{}
}

// Exit is how a command ended.
type Exit struct {
	// Code is 128 plus the signal for a process that a signal has ended.
	Code     int
	TimedOut bool
	// Survivors is true where some of its processes could not be killed.
	Survivors bool
}

// StartError is a command that never ran.
type StartError struct{ Err error }

func (s *StartError) Error() string { return s.Err.Error() }
func (s *StartError) Unwrap() error { return s.Err }

// Run returns once the command has ended and all its descendants are killed.
// The end of the context kills them at once, and is an error.
//
// On Linux the calling process becomes a subreaper, and cannot tell whose
// orphans it adopts. So it must have no other children while Run lasts.
func Run(ctx context.Context, command Command) (Exit, error) {
	if ctx.Err() != nil {
		return Exit{}, context.Cause(ctx)
	}
	output, outputEnd, err := os.Pipe()
	if err != nil {
		return Exit{}, err
	}
	defer output.Close()
	// A nil Env would stand for the caller's.
	t, err := start(&exec.Cmd{
		Path:   command.Path,
		Args:   command.Args,
		Env:    append([]string{}, command.Env...),
		Dir:    command.Dir,
		Stdout: outputEnd,
		Stderr: outputEnd,
	})
	outputEnd.Close()
	if err != nil {
		return Exit{}, err
	}
	defer t.close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	over := make(chan struct{})
	relayed := make(chan error, 1)
	go func() {
		err := relay(command.Output, output, over)
		if err != nil {
			cancel(err)
		}
		relayed <- err
	}()
	exit, err := t.await(ctx, command)
	exit.Survivors = !t.killAll()
	close(over)
	return exit, cmp.Or(err, <-relayed)
}

// await returns when it is time to kill what is left.
func (t *tree) await(ctx context.Context, command Command) (Exit, error) {
	var late <-chan time.Time
	if command.Limit > 0 {
		late = time.After(command.Limit)
	}
	select {
	case code := <-t.exited:
		return Exit{Code: code}, nil
	case <-ctx.Done():
		return Exit{Code: killedCode}, context.Cause(ctx)
	case <-late:
	case <-command.Canceled:
	}
	t.terminate()
	// The shell is often the first to go, and its children still get their time.
	poll(command.Grace, func() bool { return t.empty() || ctx.Err() != nil })
	exit := Exit{Code: killedCode, TimedOut: true}
	select {
	case exit.Code = <-t.exited:
	default:
	}
	return exit, context.Cause(ctx)
}

// killAll repeats itself, as a process may fork while the others are killed.
func (t *tree) killAll() (gone bool) {
	return poll(killWithin, func() bool {
		if t.empty() {
			return true
		}
		t.kill()
		return false
	})
}

// poll reports whether done became true within the limit.
func poll(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
