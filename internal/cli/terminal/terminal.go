// Package terminal lends the user's terminal to one shell at a time.
package terminal

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/term"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/system"
)

// Terminal is the command's standard input and output, which may be pipes.
type Terminal struct {
	in  *os.File
	out io.Writer
	// pause clears the screen of a run's progress, until its result is called.
	pause func(greeting string) (resume func())
	free  chan struct{}
	// A read cannot be called off, so one reader serves all sessions.
	reading sync.Once
	keys    chan []byte
}

// New returns the terminal. Its input is not read until a session opens.
func New(in *os.File, out io.Writer, pause func(greeting string) (resume func())) *Terminal {
	t := &Terminal{in: in, out: out, pause: pause, free: make(chan struct{}, 1), keys: make(chan []byte)}
	t.free <- struct{}{}
	return t
}

func (t *Terminal) read() {
	defer close(t.keys)
	for {
		buffer := make([]byte, 32<<10)
		n, err := t.in.Read(buffer)
		if n > 0 {
			t.keys <- buffer[:n]
		}
		if err != nil {
			return
		}
	}
}

// Open waits until the terminal is free, and puts it in raw mode.
func (t *Terminal) Open(ctx context.Context, greeting string) (*sandbox.TerminalSession, error) {
	select {
	case <-t.free:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	resume := t.pause(greeting)
	fd := int(t.in.Fd())
	cooked, err := term.MakeRaw(fd)
	input := make(chan daemon.Input)
	session := &sandbox.TerminalSession{Writer: t.out, IsTerminal: err == nil, Input: input}
	if session.IsTerminal {
		session.Env = []string{fmt.Sprint("TERM=", os.Getenv("TERM"))}
	}

	ctx, stop := context.WithCancel(ctx)
	var forwarding sync.WaitGroup
	forwarding.Go(func() { t.forward(ctx, input, session.IsTerminal) })
	session.Close = func() {
		stop()
		forwarding.Wait()
		if session.IsTerminal {
			_ = term.Restore(fd, cooked)
		}
		resume()
		t.free <- struct{}{}
	}
	return session, nil
}

func (t *Terminal) forward(ctx context.Context, input chan<- daemon.Input, isTerminal bool) {
	t.reading.Do(func() { go t.read() })
	resized := make(chan os.Signal, 1)
	if isTerminal {
		resized <- nil
		system.NotifyResize(resized)
		defer signal.Stop(resized)
	}
	for keys := t.keys; ; {
		var next daemon.Input
		select {
		case <-ctx.Done():
			return
		case <-resized:
			columns, rows, _ := term.GetSize(int(t.in.Fd()))
			next = daemon.Input{Rows: uint32(rows), Columns: uint32(columns)}
		case data, open := <-keys:
			next = (daemon.Input{Data: data, End: !open})
			if !open {
				keys = nil
			}
		}
		select {
		case input <- next:
		case <-ctx.Done():
			return
		}
	}
}
