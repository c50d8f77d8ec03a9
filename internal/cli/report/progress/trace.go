package progress

import (
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/job"
)

// The phases of the trace event format that a Trace uses.
const (
	// phaseSpan marks an event with a start and a duration.
	phaseSpan = "X"
	// phaseMetadata marks an event that names a process or a thread.
	phaseMetadata = "M"
)

const (
	// traceProcess is the only process of a trace. Its first thread is runThread, and each job gets another.
	traceProcess = 1
	runThread    = 1

	// prepareSpan is the index of the event that covers the time before the first job.
	prepareSpan = 0
	// noSpan stands in for the index of an event where there is none.
	noSpan = -1
)

// Trace turns a run's events into a timeline in Chrome's trace event format, which Perfetto opens. Each job has a
// track, with its steps and waits.
type Trace struct {
	began  time.Time
	events []traceEvent
	tracks map[string]*track
}

type traceEvent struct {
	Name     string `json:"name"`
	Category string `json:"cat,omitempty"`
	Phase    string `json:"ph"`
	// Start and Duration are in microseconds.
	Start    int64     `json:"ts"`
	Duration int64     `json:"dur"`
	Process  int       `json:"pid"`
	Thread   int       `json:"tid"`
	Args     traceArgs `json:"args"`
}

type traceArgs struct {
	// Name is the name that a metadata event gives to a process or thread.
	Name   string     `json:"name,omitempty"`
	Status job.Status `json:"status,omitempty"`
	Cached bool       `json:"cached,omitempty"`
	Why    []string   `json:"why,omitempty"`
}

type traceDocument struct {
	Events []traceEvent `json:"traceEvents"`
	Unit   string       `json:"displayTimeUnit"`
}

// track is the timeline of one job.
type track struct {
	stepNames []string
	// jobSpan is the index of the event that covers the whole job.
	jobSpan int
	// currentSpan is the index of the event of the job's current step or wait, or noSpan.
	currentSpan int
}

// NewTrace starts the timeline of a run that began at some moment.
func NewTrace(began time.Time) *Trace {
	return &Trace{
		began:  began,
		tracks: map[string]*track{},
		events: []traceEvent{
			prepareSpan: spanEvent("prepare: the pipeline, images and source", "run", runThread),
			metadataEvent("process_name", runThread, "ingot"),
			metadataEvent("thread_name", runThread, "run"),
		},
	}
}

func spanEvent(name, category string, thread int) traceEvent {
	return traceEvent{Name: name, Category: category, Phase: phaseSpan, Process: traceProcess, Thread: thread}
}

func metadataEvent(key string, thread int, name string) traceEvent {
	args := traceArgs{Name: name}
	return traceEvent{Name: key, Phase: phaseMetadata, Process: traceProcess, Thread: thread, Args: args}
}

// Handle records an event. It is called by one goroutine at a time.
func (t *Trace) Handle(event job.Event) {
	switch e := event.(type) {
	case job.Started:
		t.addTrack(e)
	case job.Waiting:
		t.nextSpan(t.tracks[e.Job], e.Reason, "wait")
	case job.StepStarted:
		jobTrack := t.tracks[e.Job]
		t.nextSpan(jobTrack, jobTrack.stepNames[e.Step], "step")
	case job.StepEnded:
		jobTrack := t.tracks[e.Job]
		if jobTrack.currentSpan != noSpan && t.events[jobTrack.currentSpan].Category == "step" {
			t.endSpan(jobTrack.currentSpan, traceArgs{Status: e.Result.Status, Cached: e.Result.Cached})
			jobTrack.currentSpan = noSpan
		}
	case job.Ended:
		outcome := e.Outcome
		if jobTrack := t.tracks[outcome.Name]; jobTrack != nil {
			t.endSpan(jobTrack.currentSpan, traceArgs{})
			t.endSpan(jobTrack.jobSpan, traceArgs{Status: outcome.Status, Cached: outcome.Cached, Why: outcome.Why})
		}
	}
}

func (t *Trace) addTrack(started job.Started) {
	if len(t.tracks) == 0 {
		t.endSpan(prepareSpan, traceArgs{})
	}
	thread := runThread + 1 + len(t.tracks)
	t.events = append(t.events, metadataEvent("thread_name", thread, started.Job))
	jobSpan := t.beginSpan(started.Job, "job", thread)
	t.tracks[started.Job] = &track{stepNames: started.Steps, jobSpan: jobSpan, currentSpan: noSpan}
}

// elapsed returns the microseconds since the run began.
func (t *Trace) elapsed() int64 { return time.Since(t.began).Microseconds() }

// beginSpan adds an event that starts at this moment, and returns its index.
func (t *Trace) beginSpan(name, category string, thread int) int {
	event := spanEvent(name, category, thread)
	event.Start = t.elapsed()
	t.events = append(t.events, event)
	return len(t.events) - 1
}

// endSpan ends the event with an index at this moment.
func (t *Trace) endSpan(index int, args traceArgs) {
	if index == noSpan {
		return
	}
	event := &t.events[index]
	event.Duration = t.elapsed() - event.Start
	event.Args = args
}

// nextSpan ends a job's current step or wait, and begins another.
func (t *Trace) nextSpan(jobTrack *track, name, category string) {
	t.endSpan(jobTrack.currentSpan, traceArgs{})
	jobTrack.currentSpan = t.beginSpan(name, category, t.events[jobTrack.jobSpan].Thread)
}

// Write ends the timeline, and writes it as JSON.
func (t *Trace) Write(w io.Writer, runID string, status job.Status) error {
	wholeRun := spanEvent("run "+runID, "run", runThread)
	wholeRun.Duration = t.elapsed()
	wholeRun.Args = traceArgs{Status: status}
	return json.NewEncoder(w).Encode(traceDocument{Events: slices.Insert(t.events, 0, wholeRun), Unit: "ms"})
}
