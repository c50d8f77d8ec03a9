package report

import (
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/job"
)

// Trace turns a run's events into a timeline in Chrome's trace event format,
// which Perfetto opens. Each job has a track, with its steps and waits.
type Trace struct {
	began  time.Time
	events []traceEvent
	tracks map[string]*track
}

type traceEvent struct {
	Name     string `json:"name"`
	Category string `json:"cat,omitempty"`
	Phase    string `json:"ph"`
	// Times are in microseconds.
	Start    int64     `json:"ts"`
	Duration int64     `json:"dur"`
	Process  int       `json:"pid"`
	Thread   int       `json:"tid"`
	Args     traceArgs `json:"args"`
}

type traceArgs struct {
	// Name is that of the process or thread, in an event that names one.
	Name   string     `json:"name,omitempty"`
	Status job.Status `json:"status,omitempty"`
	Cached bool       `json:"cached,omitempty"`
	Why    []string   `json:"why,omitempty"`
}

// track holds indexes of events. part is -1 between a job's steps and waits.
type track struct {
	steps       []string
	whole, part int
}

const runThread = 1

// NewTrace starts the timeline of a run that began at some moment.
func NewTrace(began time.Time) *Trace {
	return &Trace{began: began, tracks: map[string]*track{}, events: []traceEvent{
		{Name: "prepare: the pipeline, images and source", Category: "run", Phase: "X", Process: 1, Thread: runThread},
		{Name: "process_name", Phase: "M", Process: 1, Thread: runThread, Args: traceArgs{Name: "ingot"}},
		{Name: "thread_name", Phase: "M", Process: 1, Thread: runThread, Args: traceArgs{Name: "run"}},
	}}
}

func (t *Trace) now() int64 { return time.Since(t.began).Microseconds() }

func (t *Trace) begin(name, category string, thread int) int {
	t.events = append(t.events, traceEvent{
		Name:     name,
		Category: category,
		Phase:    "X",
		Start:    t.now(),
		Process:  1,
		Thread:   thread,
	})
	return len(t.events) - 1
}

func (t *Trace) end(index int, args traceArgs) {
	if index >= 0 {
		t.events[index].Duration = t.now() - t.events[index].Start
		t.events[index].Args = args
	}
}

func (t *Trace) nextPart(on *track, name, category string) {
	t.end(on.part, traceArgs{})
	on.part = t.begin(name, category, t.events[on.whole].Thread)
}

// Handle is called by one goroutine at a time.
func (t *Trace) Handle(event job.Event) {
	switch e := event.(type) {
	case job.Started:
		if len(t.tracks) == 0 {
			t.end(0, traceArgs{})
		}
		thread := runThread + 1 + len(t.tracks)
		t.events = append(t.events, traceEvent{
			Name:    "thread_name",
			Phase:   "M",
			Process: 1,
			Thread:  thread,
			Args:    traceArgs{Name: e.Job},
		})
		t.tracks[e.Job] = &track{steps: e.Steps, whole: t.begin(e.Job, "job", thread), part: -1}
	case job.Waiting:
		t.nextPart(t.tracks[e.Job], e.Reason, "wait")
	case job.StepStarted:
		t.nextPart(t.tracks[e.Job], t.tracks[e.Job].steps[e.Step], "step")
	case job.StepEnded:
		if on := t.tracks[e.Job]; on.part >= 0 && t.events[on.part].Category == "step" {
			t.end(on.part, traceArgs{Status: e.Result.Status, Cached: e.Result.Cached})
			on.part = -1
		}
	case job.Ended:
		if on := t.tracks[e.Outcome.Name]; on != nil {
			t.end(on.part, traceArgs{})
			t.end(on.whole, traceArgs{Status: e.Outcome.Status, Cached: e.Outcome.Cached, Why: e.Outcome.Why})
		}
	}
}

// Write ends the timeline.
func (t *Trace) Write(w io.Writer, run string, status job.Status) error {
	whole := traceEvent{
		Name:     "run " + run,
		Category: "run",
		Phase:    "X",
		Duration: t.now(),
		Process:  1,
		Thread:   runThread,
		Args:     traceArgs{Status: status},
	}
	return json.NewEncoder(w).Encode(struct {
		Events []traceEvent `json:"traceEvents"`
		Unit   string       `json:"displayTimeUnit"`
	}{slices.Insert(t.events, 0, whole), "ms"})
}
