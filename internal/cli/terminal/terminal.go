// Package terminal connects the user's terminal to a shell inside a job, to one shell at a time.
package terminal

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/term"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/system"
)

// Terminal is the command's standard input and output, which may be pipes. It implements sandbox.Terminal.
type Terminal struct {
	in  *os.File
	out io.Writer
	// pause takes a run's progress off the screen, until resume is called.
	pause func(greeting string) (resume func())
	// free holds a token while no session is open.
	free chan struct{}

	// A read cannot be interrupted, so one goroutine reads the input for all sessions, and sends it to typed.
	startReading sync.Once
	typed        chan []byte
}

// New returns a Terminal. Its input is not read until a session opens.
func New(in *os.File, out io.Writer, pause func(greeting string) (resume func())) *Terminal {
	t := &Terminal{in: in, out: out, pause: pause, free: make(chan struct{}, 1), typed: make(chan []byte)}
	t.free <- struct{}{}
	return t
}

// readInput sends the input to t.typed, and closes that channel at the end of the input.
func (t *Terminal) readInput() {
	const bufferSize = 32 << 10
	defer close(t.typed)
	for {
		buffer := make([]byte, bufferSize)
		n, err := t.in.Read(buffer)
		if n > 0 {
			t.typed <- buffer[:n]
		}
		if err != nil {
			return
		}
	}
}

// Open waits until no other session is open, prints the greeting, and puts the terminal in raw mode. The caller
// closes the session.
func (t *Terminal) Open(ctx context.Context, greeting string) (*sandbox.TerminalSession, error) {
	select {
	case <-t.free:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	resume := t.pause(greeting)

	// If the input is a pipe or a file, it has no raw mode.
	fd := int(t.in.Fd())
	oldMode, err := term.MakeRaw(fd)
	input := make(chan daemon.Input)
	session := &sandbox.TerminalSession{Writer: t.out, IsTerminal: err == nil, Input: input}
	if session.IsTerminal {
		session.Env = []string{"TERM=" + os.Getenv("TERM")}
	}

	ctx, stop := context.WithCancel(ctx)
	var forwarding sync.WaitGroup
	forwarding.Go(func() { t.forward(ctx, input, session.IsTerminal) })
	session.Close = func() {
		stop()
		forwarding.Wait()
		if session.IsTerminal {
			_ = term.Restore(fd, oldMode)
		}
		resume()
		t.free <- struct{}{}
	}
	return session, nil
}

// forward sends a session the user's input, and the size of a terminal at each change, until the context ends.
func (t *Terminal) forward(ctx context.Context, input chan<- daemon.Input, isTerminal bool) {
	t.startReading.Do(func() { go t.readInput() })

	resized := make(chan os.Signal, 1)
	if isTerminal {
		// The session first needs the size that the terminal has already.
		resized <- nil
		system.NotifyResize(resized)
		defer signal.Stop(resized)
	}

	typed := t.typed
	for {
		var next daemon.Input
		select {
		case <-ctx.Done():
			return
		case <-resized:
			columns, rows, _ := term.GetSize(int(t.in.Fd()))
			next = daemon.Input{Rows: uint32(rows), Columns: uint32(columns)}
		case data, open := <-typed:
			next = daemon.Input{Data: data, End: !open}
			if !open {
				// The end of the input is sent only once.
				typed = nil
			}
		}

		select {
		case input <- next:
		case <-ctx.Done():
			return
		}
	}
}
