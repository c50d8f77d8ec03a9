package sandbox

import (
	"context"
	"io"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// Shell says how to open an interactive shell.
type Shell struct {
	// Step is the index of the step whose image, user, variables and secrets the shell gets.
	Step int
	// Exported is as in Script.
	Exported []string
	Terminal Terminal
	Greeting string
	// Started must be called once the shell runs. It may be called again.
	Started func()
}

// NoShellError says that a sandbox opens no shells.
type NoShellError struct {
	// Where names the sandbox, as in "in a host job".
	Where string
}

func (e *NoShellError) Error() string { return "there is no shell " + e.Where }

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
