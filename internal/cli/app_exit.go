package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local"
)

// exitCode is the code that the process ends with. As an error, it ends a command that has already said why.
type exitCode int

const (
	exitFailed         exitCode = 1
	exitMistake        exitCode = 2
	exitInfrastructure exitCode = 3
	exitInterrupted    exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// conclude returns the exit code for a command's error. It prints the error, unless the command has shown the cause.
func (a *app) conclude(ctx context.Context, err error) exitCode {
	code, isCode := errors.AsType[exitCode](err)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil, errors.Is(err, local.ErrCanceled):
		return exitInterrupted
	case errors.Is(err, local.ErrFailed):
		return exitFailed
	case errors.Is(err, local.ErrMistakes):
		return exitMistake
	case isCode:
		return code
	}

	err = local.ExplainFullDisk(err)
	a.screen.Error(err.Error(), fault.Fix(err))
	if fault.IsMistake(err) {
		return exitMistake
	}
	return exitInfrastructure
}

// exitUnless returns the final error of a command whose exit code is a yes-or-no answer. That is printErr if printing
// the answer failed, exitFailed for no, and nil for yes.
func exitUnless(yes bool, printErr error) error {
	if printErr == nil && !yes {
		return exitFailed
	}
	return printErr
}

// resultWriter records whether a write to the standard output has failed on a full disk. The displays ignore write
// errors, but a command whose output is truncated must not exit with success.
type resultWriter struct {
	io.Writer
	full atomic.Pointer[error]
}

func (w *resultWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if fault.IsOwnDiskFull(err) {
		w.full.Store(&err)
	}
	return n, err
}

// fullDisk returns the error of a write that has failed on a full disk, or nil.
func (w *resultWriter) fullDisk() error {
	if err := w.full.Load(); err != nil {
		return *err
	}
	return nil
}
