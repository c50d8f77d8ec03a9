package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

// savedTime adds up how long the reused steps took when they were executed.
func savedTime(outcomes []job.Outcome) time.Duration {
	var total time.Duration
	for _, outcome := range outcomes {
		for _, step := range outcome.Result.Steps {
			if step.Cached {
				total += step.Duration
			}
		}
	}
	return total
}

// chain is a job with the longest chain of needs that leads to it. The zero value is the empty chain.
type chain struct {
	last *job.Outcome
	// rest is the chain without its last job.
	rest *chain
	// duration is how long the executed jobs of the chain took together.
	duration time.Duration
}

// criticalPath returns the executed jobs along the chain of needs that took longest. No number of slots would have
// made the run faster than that chain.
func criticalPath(summary Summary) []job.Outcome {
	chainTo := map[string]*chain{}
	longest := &chain{}
	// The record has each job after its needs.
	for i := range summary.Record.Jobs {
		outcome := &summary.Record.Jobs[i]
		rest := &chain{}
		for _, need := range summary.Pipeline.Job(outcome.Name).Needs {
			if candidate := chainTo[need.Job]; candidate != nil && candidate.duration > rest.duration {
				rest = candidate
			}
		}

		current := &chain{last: outcome, rest: rest, duration: rest.duration}
		if wasExecuted(*outcome) {
			current.duration += outcome.Duration
		}
		chainTo[outcome.Name] = current
		if current.duration > longest.duration {
			longest = current
		}
	}

	var path []job.Outcome
	for c := longest; c.last != nil; c = c.rest {
		if wasExecuted(*c.last) {
			path = append(path, *c.last)
		}
	}
	slices.Reverse(path)
	return path
}

func wasExecuted(outcome job.Outcome) bool {
	return !outcome.Cached && outcome.Status != job.Skipped && outcome.Duration > 0
}

// printTiming prints how much time the cache saved, and the critical path of a run with several jobs.
func printTiming(out screen.Screen, summary Summary) {
	if saved := savedTime(summary.Record.Jobs); saved >= time.Millisecond {
		out.Printf("%s\n", out.Paint(screen.Dim, "The cache saved "+human.Duration(saved)+" of work."))
	}

	path := criticalPath(summary)
	if len(path) > 0 && len(summary.Record.Jobs) > 1 {
		out.HangStyled("", out.Paint(screen.Dim, "Critical path: "+describePath(path)))
	}
}

// describePath lists jobs with their durations and the total. Of a long path, it leaves out the middle.
func describePath(path []job.Outcome) string {
	const maxNamed = 8
	var parts []string
	var total time.Duration
	for _, outcome := range path {
		parts = append(parts, outcome.Name+" "+human.Duration(outcome.Duration))
		total += outcome.Duration
	}
	if len(parts) == 1 {
		return parts[0]
	}

	if more := len(parts) - maxNamed; more > 1 {
		parts = slices.Replace(parts, maxNamed/2, maxNamed/2+more, fmt.Sprintf("%d more", more))
	}
	return strings.Join(parts, " → ") + " = " + human.Duration(total)
}
