package local

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

// maxSuggestedJobs bounds the job names that an error suggests.
const maxSuggestedJobs = 20

// JobQuery looks for jobs in the records of a project's runs.
type JobQuery struct {
	Runs history.History
	// RunID, unless it is empty, is part of the id of the runs to look in.
	RunID string
	// Name is that of a job, or of a matrix for all its instances. If it is empty, all jobs match.
	Name string
}

func (q JobQuery) matches(outcome job.Outcome) bool {
	return q.Name == "" || outcome.Name == q.Name || strings.HasPrefix(outcome.Name, q.Name+"[")
}

// LastLogged returns the matching jobs that have a log, from the newest run that has any.
func (q JobQuery) LastLogged() ([]job.Outcome, error) {
	for record, err := range q.Runs.Records(q.RunID) {
		if err != nil {
			return nil, err
		}
		outcomes := slices.DeleteFunc(record.Jobs, func(outcome job.Outcome) bool {
			return !q.matches(outcome) || !hasLog(outcome)
		})
		if len(outcomes) > 0 {
			return outcomes, nil
		}
	}

	message := "no run in this folder has a log"
	if q.RunID != "" {
		message = fmt.Sprintf("no run with the id %q has a log", q.RunID)
	}
	if q.Name != "" {
		message += fmt.Sprintf(" of job %q", q.Name)
	}
	const fix = "`ingot runs` lists the runs; a run's logs are there once it has ended"
	return nil, fault.Mistake(errors.New(message), fix)
}

// hasLog reports whether a job has got as far as a service or a step.
func hasLog(outcome job.Outcome) bool {
	if len(outcome.Services) > 0 || len(outcome.Earlier) > 0 {
		return true
	}
	return slices.ContainsFunc(outcome.Result.Steps, func(step job.StepResult) bool {
		return step.Status != job.Skipped
	})
}

// LastExplained returns the matching jobs that were reused, have failed or say why they ran, from the newest run that
// has any. It also returns the id of that run.
func (q JobQuery) LastExplained() (runID string, outcomes []job.Outcome, err error) {
	var suggestions []string
	for record, err := range q.Runs.Records(q.RunID) {
		if err != nil {
			return "", nil, err
		}
		for _, outcome := range record.Jobs {
			isExplained := outcome.Cached || len(outcome.Why) > 0 || outcome.Status == job.Failed
			if isExplained && q.matches(outcome) {
				outcomes = append(outcomes, outcome)
				continue
			}
			group, _, _ := strings.Cut(outcome.Name, "[")
			if len(suggestions) < maxSuggestedJobs && group != q.Name && !slices.Contains(suggestions, group) {
				suggestions = append(suggestions, group)
			}
		}
		if len(outcomes) > 0 {
			return record.ID, outcomes, nil
		}
	}

	message := "there is no run in this folder"
	fix := "`ingot plan` says what the next run will do, and why"
	if q.RunID != "" {
		message = fmt.Sprintf("there is no run with the id %q", q.RunID)
		fix = "`ingot runs` lists the runs"
	}
	if len(suggestions) > 0 && q.Name != "" {
		message = fmt.Sprintf("%s in which job %q had its turn", message, q.Name)
		fix = "the runs have " + strings.Join(suggestions, ", ")
	}
	return "", nil, fault.Mistake(errors.New(message), fix)
}

// Executions returns, by job name, the outcome of the execution behind each of the outcomes of the run runID. For a
// job that was not reused, that is its own outcome. A reused job is absent if the record of its execution is gone.
func Executions(runs history.History, runID string, outcomes []job.Outcome) (map[string]*job.Outcome, error) {
	executions := map[string]*job.Outcome{}
	// sought holds, for each reused job, the id of the run that began its execution.
	sought := map[string]string{}
	oldest := runID
	for _, outcome := range outcomes {
		if outcome.Cached {
			sought[outcome.Name] = outcome.Result.Run
			oldest = min(oldest, outcome.Result.Run)
		} else {
			executions[outcome.Name] = &outcome
		}
	}

	// In a watch, the outcome of an execution may be in a later run than the one that began it.
	for record, err := range runs.Records("") {
		if err != nil {
			return nil, err
		}
		if len(sought) == 0 || record.ID < oldest {
			break
		}
		for _, outcome := range record.Jobs {
			began, isSought := sought[outcome.Name]
			if isSought && !outcome.Cached && outcome.Result.Run == began {
				executions[outcome.Name] = &outcome
				delete(sought, outcome.Name)
			}
		}
	}
	return executions, nil
}
