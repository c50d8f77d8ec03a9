package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/ingot-ci/ingot/job"
)

const (
	frameTime = 100 * time.Millisecond
	// tailLines and tailBytes bound what is shown and kept of a log.
	tailLines = 6
	tailBytes = 8 << 10
	// shownSteps is how many steps of a running job are listed at most.
	shownSteps = 5
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// live redraws the running jobs at the foot of a terminal. What has ended is
// printed above them once, and scrolls away as usual.
type live struct {
	screen  Screen
	width   int
	began   time.Time
	stop    chan struct{}
	stopped sync.WaitGroup
	// drawing is held for the length of a frame, or of a pause.
	drawing sync.Mutex

	mu           sync.Mutex
	total, ended int
	running      []*liveJob
	// pulls holds each transfer by its line's beginning.
	pulls map[string]job.Pulling
	// settled holds the lines that the next frame prints for good.
	settled []string
	// drawn holds the width of each line that the next frame replaces.
	drawn []int
}

type liveJob struct {
	name    string
	began   time.Time
	names   []string
	results []job.StepResult
	// stepBegan is zero between steps.
	stepBegan time.Time
	waiting   string
	tail      []byte
}

// Live returns the display for a terminal.
func (s Screen) Live(jobs []string) Progress {
	columns, _ := s.size()
	l := &live{
		screen: s,
		width:  min(nameWidth(jobs), columns/3),
		began:  time.Now(),
		stop:   make(chan struct{}),
		total:  len(jobs),
		pulls:  map[string]job.Pulling{},
	}
	l.stopped.Go(func() {
		for ticks := time.Tick(frameTime); ; {
			select {
			case <-ticks:
				l.drawing.Lock()
				l.draw(true)
				l.drawing.Unlock()
			case <-l.stop:
				l.draw(false)
				return
			}
		}
	})
	return l
}

func (l *live) Pause(greeting string) (resume func()) {
	l.drawing.Lock()
	l.mu.Lock()
	// The user is about to ask what the step printed.
	for _, j := range l.running {
		if n := len(j.results); n > 0 && j.results[n-1].Status == job.Failed && j.stepBegan.IsZero() {
			l.settled = append(l.settled,
				l.clip(append([]string{l.stepLine(j.results[n-1])}, l.tailLines(j, failureLines)...))...)
		}
	}
	l.mu.Unlock()
	l.draw(false)
	l.screen.Notice(greeting)
	return l.drawing.Unlock
}

func (l *live) Close() {
	close(l.stop)
	l.stopped.Wait()
}

func (l *live) Handle(event job.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch e := event.(type) {
	case job.Notice:
		l.settled = append(l.settled, strings.Split(wrap("", l.screen.remark(e), l.screen.columns()-1), "\n")...)
	case job.Sharing:
		name := "↓ " + printable(e.What)
		if e.Upload {
			name = "↑ " + printable(e.What)
		}
		l.pulls[name] = (job.Pulling{Done: e.Done, Total: e.Total})
		if e.Done == e.Total {
			delete(l.pulls, name)
		}
	case job.Pulling:
		l.pulls["↓ "+e.Image] = e
		if e.Done == e.Total {
			delete(l.pulls, "↓ "+e.Image)
			l.settled = append(l.settled, l.screen.paint(dim, fmt.Sprintf("pulled %s (%s)", e.Image, Size(e.Total))))
		}
	case job.Started:
		l.running = append(l.running, &liveJob{name: e.Job, began: time.Now(), names: e.Steps})
	case job.Waiting:
		l.find(e.Job).waiting = printable(e.Reason)
	case job.StepStarted:
		j := l.find(e.Job)
		j.stepBegan, j.waiting, j.tail, j.results = time.Now(), "", j.tail[:0], j.results[:min(e.Step, len(j.results))]
	case job.Output:
		j := l.find(e.Job)
		j.tail = append(j.tail, e.Data[max(0, len(e.Data)-tailBytes):]...)
		j.tail = j.tail[:copy(j.tail, j.tail[max(0, len(j.tail)-tailBytes):])]
	case job.StepEnded:
		j := l.find(e.Job)
		j.stepBegan, j.results = time.Time{}, append(j.results[:min(e.Step, len(j.results))], e.Result)
	case job.Ended:
		l.ended++
		l.settled = append(l.settled, l.endedLines(l.find(e.Outcome.Name), e.Outcome)...)
		l.running = slices.DeleteFunc(l.running, func(j *liveJob) bool { return j.name == e.Outcome.Name })
	}
}

// find returns an empty job for one that never started.
func (l *live) find(name string) *liveJob {
	if i := slices.IndexFunc(l.running, func(j *liveJob) bool { return j.name == name }); i >= 0 {
		return l.running[i]
	}
	return &liveJob{}
}

func (l *live) endedLines(j *liveJob, outcome job.Outcome) []string {
	s := l.screen
	text := wrap(s.markOf(outcome.Status, outcome.Allowed)+" "+s.paint(bold, pad(outcome.Name, l.width))+"  ",
		s.paint(dim, verdict(outcome)), s.columns()-1)
	if why := cause(outcome); why != "" {
		text += "\n" + wrap("  ", s.paint(dim, why), s.columns()-1)
	}
	lines := strings.Split(text, "\n")
	if len(j.names) > 1 && !outcome.Cached {
		for _, step := range j.results {
			lines = append(lines, l.stepLine(step))
		}
	}
	// The summary shows more of a job that failed.
	if outcome.Status == job.Passed {
		lines = append(lines, l.tailLines(j, tailLines)...)
	}
	return l.clip(lines)
}

func (l *live) stepLine(step job.StepResult) string {
	took := Duration(step.Duration)
	if step.Cached {
		took = "cached"
	} else if step.Status == job.Skipped {
		took = "skipped"
	}
	return l.labelled("  "+l.screen.markOf(step.Status, step.Allowed)+" "+step.Name, l.screen.paint(dim, took))
}

// labelled shortens the label first, to as little as half the line, since the state is what changes.
func (l *live) labelled(label, state string) string {
	width, _ := l.screen.size()
	return ansi.Truncate(label, max(width/2, width-3-ansi.StringWidth(state)), "…") + "  " + state
}

func (l *live) tailLines(j *liveJob, count int) []string {
	lines := lastLines(j.tail, count)
	for i, line := range lines {
		lines[i] = l.screen.paint(dim, "    │ "+strings.ReplaceAll(line, "\t", "    "))
	}
	return lines
}

// runningLines shows a job in at most room lines.
func (l *live) runningLines(j *liveJob, room int) []string {
	s := l.screen
	spin := s.paint(cyan, string(spinner[int(time.Since(l.began)/frameTime)%len(spinner)]))
	state := Duration(time.Since(j.began))
	if len(j.names) > 1 {
		state += fmt.Sprintf("  step %d of %d", min(len(j.results)+1, len(j.names)), len(j.names))
	}
	if j.waiting != "" {
		state += "  " + j.waiting
	}
	var current []string
	if !j.stepBegan.IsZero() && len(j.results) < len(j.names) {
		current = append(current,
			l.labelled("  "+spin+" "+j.names[len(j.results)], s.paint(dim, Duration(time.Since(j.stepBegan)))))
		current = append(current, l.tailLines(j, min(tailLines, max(0, room-2)))...)
	}
	lines := []string{l.labelled(spin+" "+s.paint(bold, pad(j.name, l.width)), s.paint(dim, state))}
	earlier := min(len(j.results), shownSteps-1, max(0, room-1-len(current)))
	for _, step := range j.results[len(j.results)-earlier:] {
		lines = append(lines, l.stepLine(step))
	}
	lines = append(lines, current...)
	return lines[:min(len(lines), room)]
}

// frame returns the part that is redrawn. It fits the terminal, since a line
// that has scrolled off the top cannot be erased.
func (l *live) frame(height int) []string {
	var lines []string
	barWidth := min(20, max(l.screen.columns()/2-20, 0))
	for _, name := range slices.Sorted(maps.Keys(l.pulls)) {
		pull := l.pulls[name]
		filled := min(int(max(pull.Done, 0)*int64(barWidth)/max(pull.Total, 1)), barWidth)
		bar := l.screen.paint(cyan, strings.Repeat("█", filled)) + l.screen.paint(dim,
			strings.Repeat("░", barWidth-filled))
		lines = append(lines, l.labelled(name,
			strings.TrimLeft(fmt.Sprintf("%s  %s of %s", bar, Size(pull.Done), Size(pull.Total)), " ")))
	}
	room := max(0, height-2)
	for i, j := range l.running {
		lines = append(lines, l.runningLines(j, max(1, (room-len(lines))/(len(l.running)-i)))...)
	}
	footer := fmt.Sprintf("%d of %s ended, %d running  %s", l.ended, Count(l.total, "job"), len(l.running),
		Duration(time.Since(l.began)))
	return l.clip(append(lines[:min(len(lines), room)], l.screen.paint(dim, footer)))
}

func (l *live) clip(lines []string) []string {
	width, _ := l.screen.size()
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, width-1, "…")
	}
	return lines
}

// draw prints what has settled and, while the run lasts, the current frame.
func (l *live) draw(withFrame bool) {
	l.mu.Lock()
	width, height := l.screen.size()
	var out strings.Builder
	// A terminal that was made narrower has wrapped the old lines.
	rows := 0
	for _, lineWidth := range l.drawn {
		rows += max(1, (lineWidth+width-1)/width)
	}
	if rows > 0 {
		out.WriteString("\r" + ansi.CursorUp(rows))
	}
	lines := l.settled
	l.settled = nil
	l.drawn = nil
	if withFrame {
		for _, line := range l.frame(height) {
			lines = append(lines, line)
			l.drawn = append(l.drawn, ansi.StringWidth(line))
		}
	}
	l.mu.Unlock()
	// Each line overwrites an old one. Erasing all first would flicker.
	for _, line := range lines {
		out.WriteString(line + ansi.EraseLineRight + "\n")
	}
	l.screen.printf("%s%s", out.String(), ansi.EraseScreenBelow)
}
