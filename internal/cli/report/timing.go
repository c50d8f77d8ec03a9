package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/job"
)

// saved adds up how long the reused steps took when they executed.
func saved(outcomes []job.Outcome) (total time.Duration) {
	for _, outcome := range outcomes {
		for _, step := range outcome.Result.Steps {
			if step.Cached {
				total += step.Duration
			}
		}
	}
	return total
}

// criticalPath returns the jobs that executed along the chain of needs that
// took longest. No number of slots would have made the run faster than that.
func criticalPath(summary Summary) []job.Outcome {
	type link struct {
		outcome *job.Outcome
		before  *link
		length  time.Duration
	}
	byName := map[string]*link{}
	longest := &link{}
	for i := range summary.Record.Jobs {
		l := &link{outcome: &summary.Record.Jobs[i], before: &link{}}
		for _, need := range summary.Plan.Job(l.outcome.Name).Needs {
			if other := byName[need.Job]; other != nil && other.length > l.before.length {
				l.before = other
			}
		}
		l.length = l.before.length
		if executed(*l.outcome) {
			l.length += l.outcome.Duration
		}
		byName[l.outcome.Name] = l
		if l.length > longest.length {
			longest = l
		}
	}
	var path []job.Outcome
	for l := longest; l.outcome != nil; l = l.before {
		if executed(*l.outcome) {
			path = append(path, *l.outcome)
		}
	}
	slices.Reverse(path)
	return path
}

func executed(outcome job.Outcome) bool {
	return !outcome.Cached && outcome.Status != job.Skipped && outcome.Duration > 0
}

func (s Screen) timing(summary Summary) {
	const shownJobs = 8
	if total := saved(summary.Record.Jobs); total >= time.Millisecond {
		s.printf("%s\n", s.paint(dim, "The cache saved "+Duration(total)+" of work."))
	}
	var parts []string
	var total time.Duration
	for _, outcome := range criticalPath(summary) {
		parts = append(parts, outcome.Name+" "+Duration(outcome.Duration))
		total = total + outcome.Duration
	}
	if more := len(parts) - shownJobs; more > 1 {
		parts = slices.Replace(parts, shownJobs/2, shownJobs/2+more, fmt.Sprintf("%d more", more))
	}
	if len(parts) > 1 {
		parts[len(parts)-1] += " = " + Duration(total)
	}
	if len(parts) > 0 && len(summary.Record.Jobs) > 1 {
		s.hang("", s.paint(dim, "Critical path: "+strings.Join(parts, " → ")))
	}
}
