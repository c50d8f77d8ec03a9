package report

import (
	"cmp"
	"fmt"
	"io"

	"github.com/ingot-ci/ingot/job"
)

// brief returns the first of some reasons, and how many follow.
func brief(reasons []string) string {
	if len(reasons) == 1 {
		return printable(reasons[0])
	}
	return fmt.Sprintf("%s (and %d more)", printable(reasons[0]), len(reasons)-1)
}

// cause says in one line why a job was not taken from the cache, or is empty.
func cause(outcome job.Outcome) string {
	switch {
	case len(outcome.Why) == 0 || outcome.Status == job.Skipped:
		return ""
	case outcome.Cached:
		return "not repeated: " + brief(outcome.Why)
	}
	return "why: " + brief(outcome.Why)
}

// Account is a job's latest turn, and the execution behind it.
type Account struct {
	Run     string
	Outcome job.Outcome
	// Executed is the outcome in the run that executed the job, or nil if there is no record of that.
	Executed *job.Outcome
}

func (a Account) reasons() (reasons []string, since string) {
	if a.Executed == nil {
		return nil, ""
	}
	return a.Executed.Why, a.Executed.Since
}

// Account prints why a job last ran.
func (s Screen) Account(account Account) {
	outcome := account.Outcome
	reasons, since := account.reasons()
	s.printf("%s %s ", s.markOf(outcome.Status, outcome.Allowed), s.paint(bold, outcome.Name))
	switch {
	case outcome.Status == job.Skipped:
		s.printf("was skipped (run %s)", account.Run)
	case !outcome.Cached:
		s.printf("%s (run %s)", verdict(outcome), account.Run)
	case outcome.Status == job.Failed:
		s.printf("failed in run %s, and was not repeated in run %s", outcome.Result.Run, account.Run)
	case account.Executed == nil:
		s.printf("was cached (run %s).\nIts result is from run %s, of which this folder has no record", account.Run,
			printable(outcome.Result.Run))
	default:
		s.printf("was cached (run %s).\nIts result is from run %s", account.Run, printable(outcome.Result.Run))
	}
	switch {
	case len(reasons) == 0:
		s.printf(".\n")
	case outcome.Status == job.Skipped:
		s.printf(":\n")
	case since != "":
		s.printf(".\nWhy it ran, compared with run %s:\n", since)
	default:
		s.printf(".\nWhy it ran:\n")
	}
	for _, reason := range reasons {
		s.hang("  ", printable(reason))
	}
	if outside := outcome.Outside; outside != nil {
		s.printf("Why it is not cached:\n")
		s.hang("  ", printable(outside.Cause()))
		s.hang("  ", printable(outside.Fix()))
	}
}

// The types below are the document of `ingot why --json`, to which fields may only be added.

type accountsJSON struct {
	Version int           `json:"version"`
	Jobs    []accountJSON `json:"jobs"`
}

type accountJSON struct {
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

// WriteAccounts prints accounts for a program to read.
func WriteAccounts(w io.Writer, accounts []Account) error {
	document := accountsJSON{Version: 1}
	for _, a := range accounts {
		reasons, since := a.reasons()
		document.Jobs = append(document.Jobs, accountJSON{
			Name:    a.Outcome.Name,
			Run:     a.Run,
			Status:  a.Outcome.Status,
			Cached:  a.Outcome.Cached,
			WhyRun:  cmp.Or(a.Outcome.Result.Run, a.Run),
			Why:     append([]string{}, reasons...),
			Since:   since,
			Outside: a.Outcome.Outside,
		})
	}
	return PrintJSON(w, document)
}
