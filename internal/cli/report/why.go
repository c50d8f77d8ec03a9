package report

import (
	"cmp"
	"fmt"
	"io"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

// Explanation is what `ingot why` knows of a job: its outcome in a run, and the execution behind that outcome.
type Explanation struct {
	// Run is the ID of the run in which the job had the Outcome.
	Run     string
	Outcome job.Outcome
	// Executed is the job's outcome in the run that executed it, or nil if there is no record of that run.
	Executed *job.Outcome
}

// reasons returns why the job was executed, and the run with which it was compared. Both may be empty.
func (e Explanation) reasons() (reasons []string, sinceRun string) {
	if e.Executed == nil {
		return nil, ""
	}
	return e.Executed.Why, e.Executed.Since
}

// describeOutcome returns the words behind the job's name. They lack the final punctuation.
func (e Explanation) describeOutcome() string {
	outcome := e.Outcome
	switch {
	case outcome.Status == job.Skipped:
		return fmt.Sprintf("was skipped (run %s)", e.Run)
	case !outcome.Cached:
		return fmt.Sprintf("%s (run %s)", Verdict(outcome), e.Run)
	case outcome.Status == job.Failed:
		return fmt.Sprintf("failed in run %s, and was not repeated in run %s", outcome.Result.Run, e.Run)
	}

	text := fmt.Sprintf("was cached (run %s).\nIts result is from run %s", e.Run, screen.Printable(outcome.Result.Run))
	if e.Executed == nil {
		text += ", of which this folder has no record"
	}
	return text
}

// PrintExplanation prints how a job last ended, and why it ran.
func PrintExplanation(out screen.Screen, explanation Explanation) {
	outcome := explanation.Outcome
	mark := out.OutcomeMark(outcome.Status, outcome.Allowed)
	out.Printf("%s %s %s", mark, out.Paint(screen.Bold, outcome.Name), explanation.describeOutcome())

	reasons, sinceRun := explanation.reasons()
	switch {
	case len(reasons) == 0:
		out.Printf(".\n")
	case outcome.Status == job.Skipped:
		out.Printf(":\n")
	case sinceRun != "":
		out.Printf(".\nWhy it ran, compared with run %s:\n", sinceRun)
	default:
		out.Printf(".\nWhy it ran:\n")
	}
	for _, reason := range reasons {
		out.HangStyled("  ", screen.Printable(reason))
	}

	if outside := outcome.Outside; outside != nil {
		out.Printf("Why it is not cached:\n")
		out.HangStyled("  ", screen.Printable(outside.Cause()))
		out.HangStyled("  ", screen.Printable(outside.Fix()))
	}
}

// The types below are the document of `ingot why --json`. Programs rely on it, so fields may only be added.

type explanationsJSON struct {
	Version int               `json:"version"`
	Jobs    []explanationJSON `json:"jobs"`
}

type explanationJSON struct {
	Name   string     `json:"name"`
	Run    string     `json:"run"`
	Status job.Status `json:"status"`
	Cached bool       `json:"cached"`
	// WhyRun is the run that Why is about.
	WhyRun  string       `json:"why_run"`
	Why     []string     `json:"why"`
	Since   string       `json:"since,omitempty"`
	Outside *job.Outside `json:"outside,omitempty"`
}

// WriteExplanations writes explanations for a program to read.
func WriteExplanations(w io.Writer, explanations []Explanation) error {
	document := explanationsJSON{Version: 1}
	for _, explanation := range explanations {
		outcome := explanation.Outcome
		reasons, sinceRun := explanation.reasons()
		document.Jobs = append(document.Jobs, explanationJSON{
			Name:    outcome.Name,
			Run:     explanation.Run,
			Status:  outcome.Status,
			Cached:  outcome.Cached,
			WhyRun:  cmp.Or(outcome.Result.Run, explanation.Run),
			Why:     append([]string{}, reasons...),
			Since:   sinceRun,
			Outside: outcome.Outside,
		})
	}
	return PrintJSON(w, document)
}
