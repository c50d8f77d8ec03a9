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

// stepLog masks and stores what a step or a service prints, over all its processes, and holds its result meanwhile.
type stepLog struct {
	result job.StepResult
	blob   *logBlob
	// output masks what is written, and passes it on to the blob and to the user.
	output    *secret.Writer
	hasOutput bool
	lastByte  byte
	// onBegin is called when the first process starts.
	onBegin func()
}

// newLog returns the log of a step, which is also sent as events until the context ends. The caller must call close.
func (s *step) newLog(ctx context.Context) (*stepLog, error) {
	a := s.attempt
	log, err := a.newLog(s.spec.Name, outputWriter{ctx: ctx, events: a.events, step: s.index})
	if err != nil {
		return nil, err
	}
	log.onBegin = func() { a.events.send(job.StepStarted{Job: a.spec.Name, Step: s.index}) }
	return log, nil
}

// newLog returns a log whose masked text is also written to shown. The caller must call close.
func (a *attempt) newLog(name string, shown io.Writer) (*stepLog, error) {
	writer, err := a.job.Blobs.Create()
	if err != nil {
		return nil, err
	}
	blob := &logBlob{Writer: writer}
	return &stepLog{
		result:  job.StepResult{Name: name, Status: job.Passed},
		blob:    blob,
		output:  a.job.Masked.Writer(io.MultiWriter(blob, shown)),
		onBegin: func() {},
	}, nil
}

func (l *stepLog) hasBegun() bool { return !l.result.Started.IsZero() }

// begin notes that a process has started. Only the first call counts.
func (l *stepLog) begin() {
	if l.hasBegun() {
		return
	}
	l.result.Started = time.Now()
	l.onBegin()
}

func (l *stepLog) Write(p []byte) (int, error) {
	if len(p) > 0 {
		l.lastByte = p[len(p)-1]
		l.hasOutput = true
	}
	return l.output.Write(p)
}

// remark adds a line of Ingot's own.
func (l *stepLog) remark(text string) {
	l.begin()
	if l.hasOutput && l.lastByte != '\n' {
		_, _ = io.WriteString(l, "\n")
	}
	_, _ = fmt.Fprintf(l, "ingot: %s\n", text)
}

// finish stores the log, unless it is empty, and returns the result.
func (l *stepLog) finish() (job.StepResult, error) {
	err := l.output.Close()
	if !l.hasOutput {
		return l.result, err
	}
	// What a cancelled step printed last is stored, even if it can no longer be shown.
	if err != nil && !errors.Is(err, context.Canceled) {
		return l.result, err
	}
	// The log may have filled the disk even though some other write was the one that failed.
	if l.result.Status != job.Passed && l.blob.CrowdsDisk() {
		l.blob.clip()
	}

	blob, err := l.blob.Commit(logMediaType)
	if err != nil {
		return l.result, err
	}
	l.result.Log = &blob
	return l.result, l.blob.err
}

// close drops the log unless finish has stored it.
func (l *stepLog) close() { l.blob.Close() }

// logBlob is a blob that gives most of its space back when the disk is full. Otherwise a step that prints without end
// would leave no room even for the record of its run.
type logBlob struct {
	*cas.Writer
	// err is the error of the first write that failed. It is kept because not every caller of Write passes it on.
	err error
}

func (b *logBlob) Write(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.Writer.Write(p)
	b.err = err
	if fault.IsDiskFull(err) {
		b.clip()
	}
	return n, err
}

// clip cuts out the middle of the log.
func (b *logBlob) clip() {
	const keptAtEachEnd = 64 << 10
	const note = "\ningot: the disk was full, so %d bytes of this log are left out\n"
	if err := b.Clip(keptAtEachEnd, note); err != nil {
		b.err = err
	}
}
