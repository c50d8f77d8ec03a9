package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

const logMediaType = "application/vnd.ingot.log.v1"

// stepLog masks and stores what a step or a service prints, over all its tries.
type stepLog struct {
	blob     *logBlob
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
	writer, err := e.Blobs.Create()
	if err != nil {
		return nil, err
	}
	blob := &logBlob{Writer: writer}
	return &stepLog{
		blob:     blob,
		output:   e.masked.Writer(io.MultiWriter(blob, shown)),
		announce: func() {},
		result:   job.StepResult{Name: name, Status: job.Passed},
	}, nil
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
		l.lastByte = p[len(p)-1]
		l.written = true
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
	// Something else may have been the first to find the disk full.
	if l.result.Status != job.Passed && l.blob.CrowdsDisk() {
		l.blob.clip()
	}
	blob, err := l.blob.Commit(logMediaType)
	if err != nil {
		return l.result, err
	}
	l.result.Log = &blob
	return l.result, l.blob.failure
}

func (l *stepLog) close() { l.blob.Close() }

// logBlob gives the disk back once it is full. Otherwise a step that prints
// without end would leave no room even for the record of its run.
type logBlob struct {
	*cas.Writer
	// failure is that of the first write that failed. Not every caller of Write passes it on.
	failure error
}

func (b *logBlob) Write(p []byte) (int, error) {
	if b.failure != nil {
		return 0, b.failure
	}
	n, err := b.Writer.Write(p)
	b.failure = err
	if fault.IsDiskFull(err) {
		b.clip()
	}
	return n, err
}

func (b *logBlob) clip() {
	const keptAtEachEnd = 64 << 10
	if err := b.Clip(keptAtEachEnd, "\ningot: the disk was full, so %d bytes of this log are left out\n"); err != nil {
		b.failure = err
	}
}
