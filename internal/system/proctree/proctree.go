// Package proctree runs a command directly on the machine, so that none of its processes and none of its files stay
// behind. Each operating system has its own form of the type tree, which tracks the descendants of a command.
package proctree

import (
	"context"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// For a process that a signal has ended, a shell reports signalCodeBase plus the signal's number.
	signalCodeBase = 128
	// killedCode is the exit code of a process that got KILL.
	killedCode = signalCodeBase + 9
	// killTimeout ends the wait for a process that cannot be killed, such as one of another user.
	killTimeout = 10 * time.Second
)

// Command is a process to run. Its standard input is empty.
type Command struct {
	// Path is absolute.
	Path string
	// Args starts with the program's name.
	Args []string
	// Env is the whole environment. Nothing is inherited.
	Env []string
	Dir string
	// Output gets standard output and standard error, in their order. An error from Output ends the command.
	Output io.Writer
	// Limit is the time after which all processes get TERM. Zero means no limit.
	Limit time.Duration
	// Grace is the time between TERM and KILL.
	Grace time.Duration
	// Canceled, once it is closed, ends the command as if the Limit had passed. It may be nil.
	Canceled <-chan struct{}
}

// Exit is how a command ended.
type Exit struct {
	// Code is the exit code or, for a process that a signal has ended, 128 plus the signal's number.
	Code int
	// TimedOut is true if the command was ended by its Limit, or through Canceled.
	TimedOut bool
	// Survivors is true if some of the command's processes could not be killed.
	Survivors bool
}

// StartError is the error of a command that could not be started.
type StartError struct{ Err error }

func (s *StartError) Error() string { return s.Err.Error() }
func (s *StartError) Unwrap() error { return s.Err }

// Run runs a command, and returns once the command has ended and all its descendants are killed. If the context ends,
// Run kills them at once, and returns the context's cause.
//
// On Linux the calling process becomes a subreaper, and cannot tell whose orphans it adopts. So it must have no other
// children while Run lasts.
func Run(ctx context.Context, command Command) (Exit, error) {
	if ctx.Err() != nil {
		return Exit{}, context.Cause(ctx)
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return Exit{}, err
	}
	defer readEnd.Close()

	t, err := startTree(&exec.Cmd{
		Path: command.Path,
		Args: command.Args,
		// A nil Env would stand for the environment of the caller.
		Env:    append([]string{}, command.Env...),
		Dir:    command.Dir,
		Stdout: writeEnd,
		Stderr: writeEnd,
	})
	writeEnd.Close()
	if err != nil {
		return Exit{}, err
	}
	defer t.close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	treeGone := make(chan struct{})
	relayDone := make(chan error, 1)
	go func() {
		err := relay(command.Output, readEnd, treeGone)
		if err != nil {
			cancel(err)
		}
		relayDone <- err
	}()

	exit, err := t.wait(ctx, command)
	exit.Survivors = !t.killAll()
	close(treeGone)

	// Even after an error, Run waits for the relay, so that nothing writes to Output once Run has returned.
	relayErr := <-relayDone
	if err != nil {
		return exit, err
	}
	return exit, relayErr
}

// wait returns when it is time to kill what is left of the tree: when the first process has exited, when the context
// has ended, or when the limit and the grace have passed.
func (t *tree) wait(ctx context.Context, command Command) (Exit, error) {
	var limitPassed <-chan time.Time
	if command.Limit > 0 {
		limitPassed = time.After(command.Limit)
	}
	select {
	case code := <-t.exited:
		return Exit{Code: code}, nil
	case <-ctx.Done():
		return Exit{Code: killedCode}, context.Cause(ctx)
	case <-limitPassed:
	case <-command.Canceled:
	}

	// The grace is for the whole tree: the shell is often the first to exit, while its children still tidy up.
	t.terminate()
	poll(command.Grace, func() bool { return t.isEmpty() || ctx.Err() != nil })

	exit := Exit{Code: killedCode, TimedOut: true}
	select {
	case code := <-t.exited:
		exit.Code = code
	default:
	}
	return exit, context.Cause(ctx)
}

// killAll kills the processes of the tree, and reports whether all are gone. It kills repeatedly, as a process may
// fork while the others are killed.
func (t *tree) killAll() (allGone bool) {
	return poll(killTimeout, func() bool {
		if t.isEmpty() {
			return true
		}
		t.kill()
		return false
	})
}

// poll calls done, with growing pauses, until it returns true. It reports whether that happened within the limit. It
// calls done at least once, and once more after the limit has passed during a pause.
func poll(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	pauses := backoff.ExponentialBackOff{
		InitialInterval: time.Millisecond,
		Multiplier:      2,
		MaxInterval:     50 * time.Millisecond,
	}
	for !done() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pauses.NextBackOff())
	}
	return true
}
