package report

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/ingot-ci/ingot/job"
)

// plain writes a line for each event, and each line of a log behind its job's name.
type plain struct {
	*holder
	// screen writes to buffer, which is flushed after each event.
	screen Screen
	buffer *bufio.Writer
	width  int
	jobs   map[string]*plainJob
}

type plainJob struct {
	steps []string
	log   *LineWriter
}

// Plain returns the display for a pipe.
func (s Screen) Plain(jobs []string) Progress {
	p := &plain{holder: &holder{screen: s}, screen: s, width: nameWidth(jobs), jobs: map[string]*plainJob{}}
	p.buffer = bufio.NewWriterSize(p.holder, 64<<10)
	p.screen.Writer = p.buffer
	return p
}

func (p *plain) Handle(event job.Event) {
	s := p.screen
	switch e := event.(type) {
	case job.Notice:
		s.printf("%s\n", s.remark(e))
	case job.Sharing:
		if e.Done == 0 && e.Upload {
			s.printf("uploading %s (%s)\n", printable(e.What), Size(e.Total))
		} else if e.Done == 0 {
			s.printf("downloading %s (%s)\n", printable(e.What), Size(e.Total))
		}
	case job.Pulling:
		switch e.Done {
		case 0:
			s.printf("pulling %s (%s)\n", e.Image, Size(e.Total))
		case e.Total:
			s.printf("pulled %s\n", e.Image)
		}
	case job.Started:
		p.jobs[e.Job] = &plainJob{steps: e.Steps, log: NewLineWriter(p.buffer, pad(e.Job, p.width)+" | ")}
	case job.Waiting:
		if e.Slow {
			p.line(e.Job, ":", printable(e.Reason))
		}
	case job.StepStarted:
		// A step whose machine was lost has had no end.
		_ = p.jobs[e.Job].log.Flush()
		name := p.jobs[e.Job].steps[e.Step]
		if e.Cached {
			name += " (cached)"
		}
		p.line(e.Job, ">", s.paint(bold, name))
	case job.Output:
		_, _ = p.jobs[e.Job].log.Write(e.Data)
	case job.StepEnded:
		_ = p.jobs[e.Job].log.Flush()
		if e.Result.Status == job.Skipped {
			p.line(e.Job, ">", e.Result.Name+" (skipped)")
		}
	case job.Ended:
		delete(p.jobs, e.Outcome.Name)
		p.line(e.Outcome.Name, ":", verdict(e.Outcome))
	}
	_ = p.buffer.Flush()
}

func (p *plain) line(name, separator, text string) {
	p.screen.printf("%s %s %s\n", pad(name, p.width), separator, text)
}

// maxLine is where a line is broken, so that one without end takes no memory.
const maxLine = 64 << 10

// LineWriter writes whole, printable lines, each behind a prefix.
type LineWriter struct {
	out     io.Writer
	prefix  string
	partial []byte
}

// NewLineWriter returns a LineWriter. The writer should be buffered.
func NewLineWriter(w io.Writer, prefix string) *LineWriter {
	return &LineWriter{out: w, prefix: prefix}
}

func (w *LineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		w.partial = append(w.partial, line...)
		if line[len(line)-1] == '\n' || len(w.partial) >= maxLine {
			if err := w.Flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// Flush ends the current line, if one has begun.
func (w *LineWriter) Flush() error {
	if len(w.partial) == 0 {
		return nil
	}
	line := bytes.TrimSuffix(w.partial, []byte("\n"))
	if slices.ContainsFunc(line, func(c byte) bool { return c < ' ' && c != '\t' || c >= utf8.RuneSelf-1 }) {
		line = []byte(printable(string(line)))
	}
	_, err := io.WriteString(w.out, w.prefix)
	if err == nil {
		_, err = w.out.Write(append(line, '\n'))
	}
	w.partial = w.partial[:0]
	return err
}
