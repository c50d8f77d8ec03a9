package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
)

const logMediaType = "application/vnd.ingot.log.v1"

// stepLog masks and stores what a step or a service prints, over all its tries.
type stepLog struct {
	blob     *cas.Writer
	output   *secret.Writer
	lastByte byte
	written  bool
	// announce is called when the first process starts.
	announce func()
	result   job.StepResult
}

func (e *execution) newLog(ctx context.Context, index int) (*stepLog, error) {
	log, err := e.newQuietLog(e.Spec.Steps[index].Name, eventWriter{ctx, e.Events, e.Spec.Name, index})
	if err == nil {
		log.announce = func() { e.Events(job.StepStarted{Job: e.Spec.Name, Step: index}) }
	}
	return log, err
}

func (e *execution) newQuietLog(name string, shown io.Writer) (*stepLog, error) {
	blob, err := e.Blobs.Create()
	if err != nil {
		return nil, err
	}
	return &stepLog{blob: blob, output: e.masked.Writer(io.MultiWriter(blob, shown)), announce: func() {}, result: job.StepResult{Name: name, Status: job.Passed}}, nil
}

// begin notes that a process has started.
func (l *stepLog) begin() {
	if l.result.Started.IsZero() {
		l.result.Started = time.Now()
		l.announce()
	}
}

func (l *stepLog) Write(p []byte) (int, error) {
	if len(p) > 0 {
		l.lastByte, l.written = p[len(p)-1], true
	}
	return l.output.Write(p)
}

// remark adds a line of Ingot's own.
func (l *stepLog) remark(text string) {
	l.begin()
	if l.written && l.lastByte != '\n' {
		_, _ = io.WriteString(l, "\n")
	}
	_, _ = fmt.Fprintf(l, "ingot: %s\n", text)
}

// finish stores the log, and returns the result.
func (l *stepLog) finish() (job.StepResult, error) {
	// What a cancelled step printed last is stored, even if no one is told.
	if err := l.output.Close(); !l.written || err != nil && !errors.Is(err, context.Canceled) {
		return l.result, err
	}
	blob, err := l.blob.Commit(logMediaType)
	if err == nil {
		l.result.Log = &blob
	}
	return l.result, err
}

func (l *stepLog) close() { l.blob.Close() }
