package progress

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

const (
	// shortWait is how long a running job's lines wait while no fold is open, so that a short job gets a single fold.
	shortWait = 3 * time.Second
	// longWait is how long a job's lines wait while another job's fold is open. It is also the longest silence.
	longWait = time.Minute
	// maxPendingBytes is how much output of one job may wait.
	maxPendingBytes = 1 << 20
)

// FoldFunc starts a folded part of a log, and returns the function that ends it. If expanded is true, the reader
// should find the fold open.
type FoldFunc func(title string, expanded bool) (end func())

// folded shows the lines of the plain display, sorted into a fold for each job. Folds cannot overlap, so one job at a
// time writes straight to the log. The lines of each other job wait until that job ends, or until they have waited
// too long.
type folded struct {
	*pausableWriter
	startFold FoldFunc
	nameWidth int
	now       func() time.Time
	stop      chan struct{}

	mu sync.Mutex
	// general shows the events that belong to no running job.
	general Display
	running []*foldedJob
	// open is the job whose fold is open, or nil. The function endFold ends that fold.
	open    *foldedJob
	endFold func()
	// lastPrinted is when a job's output, or the list of running jobs, was last printed.
	lastPrinted time.Time
}

type foldedJob struct {
	name  string
	began time.Time
	// display formats the job's events into pending.
	display Display
	pending bytes.Buffer
	// pendingSince is when the oldest pending line came.
	pendingSince time.Time
	// hadFold is true once a fold of the job has been opened.
	hadFold bool
}

// Folded returns the display for a log that has folds.
func Folded(out screen.Screen, jobNames []string, startFold FoldFunc) Display {
	f := newFolded(out, jobNames, startFold, time.Now)
	go f.tickUntilClosed()
	return f
}

func newFolded(out screen.Screen, jobNames []string, startFold FoldFunc, now func() time.Time) *folded {
	nameWidth := screen.NameWidth(jobNames)
	return &folded{
		pausableWriter: &pausableWriter{target: out},
		startFold:      startFold,
		nameWidth:      nameWidth,
		now:            now,
		stop:           make(chan struct{}),
		general:        newPlain(out, nameWidth),
		lastPrinted:    now(),
	}
}

func (f *folded) Handle(event job.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e := event.(type) {
	case job.Started:
		f.addJob(e.Job)
		f.collect(e.Job, e)
	case job.Waiting:
		f.collect(e.Job, e)
	case job.StepStarted:
		f.collect(e.Job, e)
	case job.Output:
		f.collect(e.Job, e)
	case job.StepEnded:
		f.collect(e.Job, e)
	case job.Ended:
		f.removeJob(e.Outcome)
		f.printOutsideFolds(e)
	case job.Notice:
		f.printOutsideFolds(e)
	default:
		f.general.Handle(e)
	}
}

// find returns the running job with a name, or nil.
func (f *folded) find(name string) *foldedJob {
	for _, j := range f.running {
		if j.name == name {
			return j
		}
	}
	return nil
}

// addJob counts a job as running. A job that starts again keeps its pending lines.
func (f *folded) addJob(name string) {
	if f.find(name) != nil {
		return
	}
	j := &foldedJob{name: name, began: f.now()}
	j.display = newPlain(screen.Screen{Writer: &j.pending}, f.nameWidth)
	f.running = append(f.running, j)
}

// removeJob prints the last lines of a job that has ended, and forgets the job.
func (f *folded) removeJob(outcome job.Outcome) {
	ended := f.find(outcome.Name)
	if ended == nil {
		return
	}
	f.flush(ended, outcome.Status == job.Failed)
	f.running = slices.DeleteFunc(f.running, func(j *foldedJob) bool { return j == ended })
}

// printOutsideFolds prints a verdict or a notice where the reader sees it without unfolding anything.
func (f *folded) printOutsideFolds(event job.Event) {
	f.closeFold()
	f.general.Handle(event)
}

// collect adds an event to a job's pending lines. It prints them if the job's fold is open, or if they are too many.
func (f *folded) collect(jobName string, event job.Event) {
	j := f.find(jobName)
	if j == nil {
		f.general.Handle(event)
		return
	}

	if j.pending.Len() == 0 {
		j.pendingSince = f.now()
	}
	j.display.Handle(event)
	if j == f.open || j.pending.Len() >= maxPendingBytes {
		f.flush(j, false)
	}
}

// flush prints a job's pending lines inside its fold, and leaves the fold open.
func (f *folded) flush(j *foldedJob, expanded bool) {
	if j.pending.Len() == 0 {
		return
	}
	if f.open != j {
		f.closeFold()
		f.openFold(j, expanded)
	}
	_, _ = j.pending.WriteTo(f.target)
	f.lastPrinted = f.now()
}

func (f *folded) openFold(j *foldedJob, expanded bool) {
	title := j.name
	if j.hadFold {
		title += " (continued)"
	}
	f.endFold = f.startFold(title, expanded)
	f.open = j
	j.hadFold = true
}

func (f *folded) closeFold() {
	if f.open != nil {
		f.endFold()
		f.open = nil
	}
}

func (f *folded) tickUntilClosed() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f.tick()
		case <-f.stop:
			return
		}
	}
}

// tick prints the lines that have waited long enough. After a long silence, it lists the running jobs.
func (f *folded) tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, j := range f.running {
		limit := longWait
		if f.open == nil {
			limit = shortWait
		}
		if f.now().Sub(j.pendingSince) >= limit {
			f.flush(j, false)
		}
	}

	if len(f.running) > 0 && f.now().Sub(f.lastPrinted) >= longWait {
		f.printRunning()
	}
}

func (f *folded) printRunning() {
	var jobs []string
	for _, j := range f.running {
		jobs = append(jobs, fmt.Sprintf("%s (%s)", j.name, human.Duration(f.now().Sub(j.began))))
	}
	f.target.Printf("still running: %s\n", strings.Join(jobs, ", "))
	f.lastPrinted = f.now()
}

func (f *folded) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.stop)
	for _, j := range f.running {
		f.flush(j, false)
	}
	f.closeFold()
	f.running = nil
}
