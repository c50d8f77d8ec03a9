// Package sandbox defines where the steps of a job run.
package sandbox

import (
	"context"
	"io"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// Terminal is the user's terminal, which one interactive shell at a time can borrow.
type Terminal interface {
	// Open waits until the terminal is free, shows the greeting, and lends the terminal to the caller.
	Open(ctx context.Context, greeting string) (*TerminalSession, error)
}

// TerminalSession is one shell's use of a Terminal. The shell's output is written to it.
type TerminalSession struct {
	io.Writer
	// IsTerminal is false where the user's input is a pipe or a file.
	IsTerminal bool
	// Env holds the variables that describe the terminal to the shell.
	Env []string
	// Input delivers the user's keys and the terminal's size.
	Input <-chan daemon.Input
	// Close gives the terminal back as it was.
	Close func()
}
