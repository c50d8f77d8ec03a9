package report

import (
	"fmt"
	"strings"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

// This file puts the outcomes of jobs into words, for all displays.

// Verdict says in a few words how a job ended.
func Verdict(outcome job.Outcome) string {
	switch {
	case isCachedPass(outcome):
		return "cached"
	case outcome.Status == job.Passed || outcome.Status == job.Failed:
		return executionVerdict(outcome)
	case outcome.Status == job.Skipped && len(outcome.Why) > 0:
		return "skipped: " + outcome.Why[0]
	}
	return string(outcome.Status)
}

func executionVerdict(outcome job.Outcome) string {
	text := fmt.Sprintf("%s in %s", outcome.Status, human.Duration(outcome.Duration))
	if host := outcome.Result.Host; host != "" && host != "local" {
		text += " on " + host
	}
	if outcome.Attempts > 1 {
		text += fmt.Sprintf(", on attempt %d", outcome.Attempts)
	}
	if outcome.Allowed {
		text += ", which is allowed"
	}
	return text
}

func isCachedPass(outcome job.Outcome) bool { return outcome.Status == job.Passed && outcome.Cached }

// Reason says in one line why a job was executed or, for a cached job, why it was not repeated. It is empty if no
// reason is recorded, and for a skipped job, whose Verdict has the reason.
func Reason(outcome job.Outcome) string {
	switch {
	case len(outcome.Why) == 0 || outcome.Status == job.Skipped:
		return ""
	case outcome.Cached:
		return "not repeated: " + screen.FirstAndMore(outcome.Why)
	}
	return "why: " + screen.FirstAndMore(outcome.Why)
}

// A tally has these two groups beside the statuses.
const (
	tallyCached  = "cached"
	tallyAllowed = "failed but allowed"
)

var tallyOrder = []string{
	string(job.Failed),
	string(job.Lost),
	tallyAllowed,
	string(job.Passed),
	tallyCached,
	string(job.Canceled),
	string(job.Skipped),
}

// Tally counts jobs by how they ended, as in "1 failed, 2 cached".
func Tally(outcomes []job.Outcome) string {
	counts := map[string]int{}
	for _, outcome := range outcomes {
		switch {
		case isCachedPass(outcome):
			counts[tallyCached]++
		case outcome.Allowed:
			counts[tallyAllowed]++
		default:
			counts[string(outcome.Status)]++
		}
	}

	var parts []string
	for _, group := range tallyOrder {
		if counts[group] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[group], group))
		}
	}
	return strings.Join(parts, ", ")
}

// uncachedNotes returns notes that name the connections which keep jobs from being cached. Jobs that made the same
// connections share a note.
func uncachedNotes(outcomes []job.Outcome) []string {
	var causes []string
	namesByCause := map[string][]string{}
	for _, outcome := range outcomes {
		if outcome.Outside == nil || outcome.Cached {
			continue
		}
		cause := outcome.Outside.Cause() + "; " + outcome.Outside.Fix()
		if namesByCause[cause] == nil {
			causes = append(causes, cause)
		}
		namesByCause[cause] = append(namesByCause[cause], outcome.Name)
	}

	var notes []string
	for _, cause := range causes {
		names := namesByCause[cause]
		subject := names[0]
		if len(names) > 1 {
			subject += " and " + human.Count(len(names)-1, "other job")
		}
		notes = append(notes, subject+" will run again next time: "+cause)
	}
	return notes
}
