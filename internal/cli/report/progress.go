package report

import (
	"io"
	"os"
	"sync"

	"github.com/ingot-ci/ingot/job"
)

// Progress shows a run while it lasts. Handle is called by one goroutine at a time.
type Progress interface {
	Handle(event job.Event)
	// Pause prints a greeting, and leaves the screen to a shell until resume is
	// called. The run goes on meanwhile.
	Pause(greeting string) (resume func())
	// Close leaves the screen ready for the summary.
	Close()
}

// Quiet returns a display that shows only remarks on the whole run.
func (s Screen) Quiet() Progress {
	q := quiet{holder: &holder{screen: s}, screen: s}
	q.screen.Writer = q.holder
	return q
}

type quiet struct {
	*holder
	screen Screen
}

func (q quiet) Handle(event job.Event) {
	if notice, ok := event.(job.Notice); ok {
		q.screen.printf("%s\n", q.screen.remark(notice))
	}
}

func (s Screen) notice(message string) string {
	return s.paint(cyan, "note:") + " " + printable(message)
}

func (s Screen) remark(notice job.Notice) string {
	if notice.Warning {
		return s.paint(yellow, "warning:") + " " + printable(notice.Message)
	}
	return s.notice(notice.Message)
}

// Notice prints a remark outside a run's display.
func (s Screen) Notice(message string) { s.hang("", s.notice(message)) }

// Edited prints the line between two runs of a watch.
func (s Screen) Edited(paths []string) {
	s.printf("\n%s %s\n", s.paint(cyan, "edited:"), s.paint(bold, brief(paths)))
}

// holder passes lines on to a screen, or keeps them in a file while it is paused.
type holder struct {
	screen Screen
	mu     sync.Mutex
	held   *os.File
}

func (h *holder) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held != nil {
		return h.held.Write(p)
	}
	return h.screen.Write(p)
}

func (h *holder) Pause(greeting string) (resume func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.screen.Notice(greeting)
	held, err := os.CreateTemp("", "ingot")
	if err != nil {
		return func() {}
	}
	h.held, _ = held, os.Remove(held.Name())
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		_, _ = held.Seek(0, io.SeekStart)
		_, _ = io.Copy(h.screen, held)
		h.held, _ = nil, held.Close()
	}
}

func (*holder) Close() {}
