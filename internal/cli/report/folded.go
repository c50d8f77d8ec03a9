package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/job"
)

const (
	// A running job's lines wait this long while no fold is open, so that a short job gets one fold.
	shortWait = 3 * time.Second
	// They wait longWait for another job's fold, which is also the longest silence.
	longWait = time.Minute
	// maxHeld is how many bytes of a job may wait.
	maxHeld = 1 << 20
)

// Folder starts a folded part of a log, and returns what ends it.
type Folder func(title string, shown bool) (end func())

// folded is the plain display, sorted into a fold for each job. Folds cannot overlap, so one job
// at a time writes straight to the log. The others' lines wait for their job's end, or for their turn.
type folded struct {
	*holder
	fold  Folder
	names []string
	now   func() time.Time
	stop  chan struct{}

	mu sync.Mutex
	// rest shows all that is no running job's.
	rest    Progress
	running []*foldedJob
	// open is the job whose fold is open, if any.
	open    *foldedJob
	endFold func()
	// spoke is when a job's line was last printed.
	spoke time.Time
}

type foldedJob struct {
	name string
	// lines writes to held.
	lines Progress
	held  bytes.Buffer
	// since is when the oldest held line came.
	began, since time.Time
	continued    bool
}

// Folded returns the display for a log that has folds.
func (s Screen) Folded(jobs []string, fold Folder) Progress {
	f := s.folded(jobs, fold, time.Now)
	go func() {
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
	}()
	return f
}

func (s Screen) folded(jobs []string, fold Folder, now func() time.Time) *folded {
	// Each job has a display of its own, to which the widest name tells as much as all.
	widest := []string{pad("", nameWidth(jobs))}
	return &folded{
		holder: &holder{screen: s},
		fold:   fold,
		names:  widest,
		now:    now,
		stop:   make(chan struct{}),
		rest:   s.Plain(widest),
		spoke:  now(),
	}
}

func (f *folded) Handle(event job.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e := event.(type) {
	case job.Started:
		if f.find(e.Job) == nil {
			j := &foldedJob{name: e.Job, began: f.now()}
			j.lines, f.running = Screen{Writer: &j.held}.Plain(f.names), append(f.running, j)
		}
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
		if j := f.find(e.Outcome.Name); j != nil {
			f.release(j, e.Outcome.Status == job.Failed)
			f.running = slices.DeleteFunc(f.running, func(other *foldedJob) bool { return other == j })
		}
		// A verdict or a remark is to be seen without unfolding.
		f.closeFold()
		f.rest.Handle(e)
	case job.Notice:
		f.closeFold()
		f.rest.Handle(e)
	default:
		f.rest.Handle(e)
	}
}

func (f *folded) find(name string) *foldedJob {
	if i := slices.IndexFunc(f.running, func(j *foldedJob) bool { return j.name == name }); i >= 0 {
		return f.running[i]
	}
	return nil
}

func (f *folded) collect(name string, event job.Event) {
	j := f.find(name)
	if j == nil {
		f.rest.Handle(event)
		return
	}
	if j.held.Len() == 0 {
		j.since = f.now()
	}
	j.lines.Handle(event)
	if j == f.open || j.held.Len() >= maxHeld {
		f.release(j, false)
	}
}

// release prints what a job holds, and leaves its fold open.
func (f *folded) release(j *foldedJob, shown bool) {
	if j.held.Len() == 0 {
		return
	}
	if f.open != j {
		title := j.name
		f.closeFold()
		if j.continued {
			title += " (continued)"
		}
		f.open, f.endFold, j.continued = j, f.fold(title, shown), true
	}
	_, _ = j.held.WriteTo(f.screen)
	f.spoke = f.now()
}

func (f *folded) closeFold() {
	if f.open != nil {
		f.endFold()
		f.open = nil
	}
}

func (f *folded) tick() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, j := range f.running {
		if waited := f.now().Sub(j.since); waited >= longWait || f.open == nil && waited >= shortWait {
			f.release(j, false)
		}
	}
	if len(f.running) == 0 || f.now().Sub(f.spoke) < longWait {
		return
	}
	var jobs []string
	for _, j := range f.running {
		jobs = append(jobs, fmt.Sprintf("%s (%s)", j.name, Duration(f.now().Sub(j.began))))
	}
	f.screen.printf("still running: %s\n", strings.Join(jobs, ", "))
	f.spoke = f.now()
}

func (f *folded) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.stop)
	for _, j := range f.running {
		f.release(j, false)
	}
	f.closeFold()
	f.running = nil
}
