package web

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// stretch is a part of a run's time.
type stretch struct{ from, to time.Time }

func (s stretch) length() time.Duration { return max(0, s.to.Sub(s.from)) }

// execution is empty for a job that no agent has taken.
func execution(j api.JobState, now time.Time) stretch {
	if j.Began.IsZero() {
		return stretch{}
	}
	return stretch{j.Began, cmp.Or(j.Ended, now)}
}

// criticalPath returns the chain of needs whose executions took longest, and how long. No number of agents would have been faster.
func criticalPath(jobs []api.JobState, now time.Time) (path []api.JobState, length time.Duration) {
	type link struct {
		job    api.JobState
		before *link
		length time.Duration
	}
	links := map[string]*link{}
	longest := &link{}
	for _, j := range jobs {
		l := &link{job: j, before: &link{}}
		for _, need := range j.Needs {
			if other := links[need]; other != nil && other.length > l.before.length {
				l.before = other
			}
		}
		l.length = l.before.length + execution(j, now).length()
		links[j.Name] = l
		if l.length > longest.length {
			longest = l
		}
	}
	for l := longest; l.before != nil; l = l.before {
		path = append(path, l.job)
	}
	slices.Reverse(path)
	return path, longest.length
}

// axis shortens the pauses in which nothing ran, as a night's wait for an approval would leave no room for the rest.
type axis struct {
	whole  stretch
	pauses []stretch
	// kept is how long a pause appears.
	kept time.Duration
}

func newAxis(whole stretch, jobs []api.JobState) axis {
	busy := []stretch{{whole.to, whole.to}}
	for _, j := range jobs {
		if !j.Began.IsZero() {
			busy = append(busy, execution(j, whole.to))
		}
	}
	slices.SortFunc(busy, func(a, b stretch) int { return a.from.Compare(b.from) })
	a := axis{whole: whole}
	until := whole.from
	working := whole.length()
	for _, s := range busy {
		if pause := (stretch{until, s.from}); pause.length() > 0 {
			a.pauses = append(a.pauses, pause)
			working = working - pause.length()
		}
		if s.to.After(until) {
			until = s.to
		}
	}
	a.kept = min(max(working/8, time.Millisecond), time.Minute)
	a.pauses = slices.DeleteFunc(a.pauses,
		func(pause stretch) bool { return pause.length() <= max(working, time.Minute) })
	return a
}

func (a axis) offset(t time.Time) float64 {
	offset := float64(t.Sub(a.whole.from))
	for _, pause := range a.pauses {
		share := min(1, max(0, float64(t.Sub(pause.from))/float64(pause.length())))
		offset -= share * float64(pause.length()-a.kept)
	}
	return offset
}

// place is from 0 to 100.
func (a axis) place(t time.Time) float64 {
	return min(100, max(0, 100*a.offset(t)/max(1, a.offset(a.whole.to))))
}

// bar is in percent of the axis.
type bar struct{ X, Width string }

func (a axis) bar(s stretch) *bar {
	const thinnest = 0.4
	if s.from.IsZero() {
		return nil
	}
	x := min(a.place(s.from), 100-thinnest)
	return &bar{fmt.Sprintf("%.2f%%", x), fmt.Sprintf("%.2f%%", max(thinnest, a.place(s.to)-x))}
}

type lane struct {
	api.JobState
	Critical   bool
	Wait, Work *bar
}

type timeline struct {
	Lanes  []lane
	Pauses []*bar
	// Ticks are evenly spaced.
	Ticks []string
}

// newTimeline has lanes for up to limit of the jobs.
func newTimeline(whole stretch, jobs, path []api.JobState, limit int) timeline {
	a := newAxis(whole, jobs)
	t := timeline{Ticks: []string{"0", duration(whole.length())}}
	critical := namesOf(path)
	for _, j := range mostUrgent(jobs, critical, limit) {
		l := lane{JobState: j, Critical: critical[j.Name], Work: a.bar(execution(j, whole.to))}
		if !j.Began.IsZero() || j.Status == api.Waiting {
			l.Wait = a.bar(stretch{j.Queued, cmp.Or(j.Began, whole.to)})
		}
		t.Lanes = append(t.Lanes, l)
	}
	for _, pause := range a.pauses {
		t.Pauses = append(t.Pauses, a.bar(pause))
	}
	if len(a.pauses) == 0 {
		t.Ticks = slices.Insert(t.Ticks, 1, duration(whole.length()/2))
	}
	return t
}
