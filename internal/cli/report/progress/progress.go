// Package progress shows a run while it lasts. It has a Display for each place where output can go: Live for a
// terminal, Plain for a pipe, Folded for the log of an outer CI system, and Quiet. Trace records the run's timeline.
package progress

import (
	"io"
	"os"
	"sync"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

// Display shows the events of one run.
type Display interface {
	// Handle shows an event. It is called by one goroutine at a time.
	Handle(event job.Event)
	// Pause prints a greeting, and leaves the screen to a shell until resume is called. The run goes on meanwhile.
	Pause(greeting string) (resume func())
	// Close leaves the screen ready for the summary.
	Close()
}

// Quiet returns a display that shows only notices about the whole run.
func Quiet(out screen.Screen) Display {
	q := quiet{pausableWriter: &pausableWriter{target: out}, out: out}
	q.out.Writer = q.pausableWriter
	return q
}

type quiet struct {
	*pausableWriter
	// out writes to the pausableWriter.
	out screen.Screen
}

func (q quiet) Handle(event job.Event) {
	if notice, ok := event.(job.Notice); ok {
		q.out.Printf("%s\n", q.out.FormatNotice(notice))
	}
}

// pausableWriter passes output on to a screen, or keeps it in a temporary file during a pause. It gives the displays
// that only append lines their methods Pause and Close.
type pausableWriter struct {
	target screen.Screen

	mu sync.Mutex
	// backlog holds the output of the current pause. It is nil between pauses.
	backlog *os.File
}

func (w *pausableWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.backlog != nil {
		return w.backlog.Write(p)
	}
	return w.target.Write(p)
}

func (w *pausableWriter) Pause(greeting string) (resume func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.target.Notice(greeting)

	backlog, err := os.CreateTemp("", "ingot")
	if err != nil {
		// Output that mixes with the shell's is better than lost output.
		return func() {}
	}
	// The open file stays usable without its name, and leaves nothing behind.
	_ = os.Remove(backlog.Name())
	w.backlog = backlog

	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		_, _ = backlog.Seek(0, io.SeekStart)
		_, _ = io.Copy(w.target, backlog)
		_ = backlog.Close()
		w.backlog = nil
	}
}

func (*pausableWriter) Close() {}
