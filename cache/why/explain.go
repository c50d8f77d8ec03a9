package why

import (
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
)

// FirstRun is the reason for a job of which no execution is known.
const FirstRun = "it has not run here before"

// Question describes a job that has missed the cache, for Explain.
type Question struct {
	*Description
	// Diff compares an earlier set of source files with the set that one of the job's steps adds. An empty digest,
	// and the step -1, each stand for no files. known is false if the listing of the earlier set is gone.
	Diff func(earlier digest.Digest, step int) (changes []source.Change, known bool)
	// Pending holds the needs whose artifacts are not known yet. The comparison leaves those artifacts out.
	Pending []string
}

// Answer says why a job has to execute.
type Answer struct {
	// Reasons can be empty if the question has pending needs.
	Reasons []string
	// Since is the run whose execution the job was compared with, if any.
	Since string
}

// sameKeyReasons explains why an earlier execution with the job's own key has left no result. Each takes the run's ID.
var sameKeyReasons = map[ending]string{
	unfinished:     "run %s began it with the same inputs, and did not finish",
	stored:         "its result from run %s was evicted",
	failed:         "it failed in run %s, and a failure is never stored",
	stepFailed:     "a step failed in run %s, and even an allowed failure is never stored",
	serviceCrashed: "a service crashed in run %s, so the result was not stored",
}

func (e execution) sameKeyReason() string {
	if e.Ending == connected {
		return fmt.Sprintf("%s in run %s, so the result was not stored", e.Connections, e.Run)
	}
	return fmt.Sprintf(sameKeyReasons[e.Ending], e.Run)
}

// Changes compares a job with its latest execution. The answer has no reasons if the two have the same key, or if no
// execution is known.
func (x *Executions) Changes(question Question) Answer {
	list := x.storage.get(question.Spec.Name)
	if len(list) == 0 || list[0].Key == question.Spec.Key() {
		return Answer{}
	}
	earlier := x.descriptionOf(list[0])
	if earlier == nil {
		return Answer{}
	}
	return Answer{Reasons: compare(x.blobs, earlier, question).reasons, Since: list[0].Run}
}

// Explain says why a job has no stored result. If the job has executed with the same key, the answer starts with why
// that execution left none. Unless that execution passed, Explain then compares the job with the most similar of
// the executions that did.
func (x *Executions) Explain(question Question) Answer {
	list := x.storage.get(question.Spec.Name)
	if len(list) == 0 {
		return Answer{Reasons: []string{FirstRun}}
	}
	isKeyFinal := len(question.Pending) == 0

	var answer Answer
	if i := indexOfKey(list, question.Spec.Key()); i >= 0 && isKeyFinal {
		answer.Reasons = []string{list[i].sameKeyReason()}
		if list[i].passed() {
			return answer
		}
	}

	candidates := slices.DeleteFunc(slices.Clone(list), func(e execution) bool { return !e.passed() })
	// A comparison with an execution that did not pass is better than no reason at all.
	if len(candidates) == 0 && len(answer.Reasons) == 0 {
		candidates = list
	}

	nearest, run := x.findNearest(candidates, question)
	if nearest != nil {
		answer.Reasons = append(answer.Reasons, nearest.reasons...)
		answer.Since = run
	} else if len(answer.Reasons) == 0 && isKeyFinal {
		reason := fmt.Sprintf("it has changed since run %s, whose result was evicted", candidates[0].Run)
		answer.Reasons = []string{reason}
	}
	return answer
}

// findNearest compares a job with the execution that differs least from it, and of several such with the latest.
// It returns nil if none of the executions still has its description.
func (x *Executions) findNearest(candidates []execution, question Question) (nearest *comparison, run string) {
	for _, candidate := range candidates {
		earlier := x.descriptionOf(candidate)
		if earlier == nil {
			continue
		}
		compared := compare(x.blobs, earlier, question)
		if nearest == nil || compared.distance < nearest.distance {
			nearest = compared
			run = candidate.Run
		}
		// A job with another key has at least one difference, unless that is among the pending artifacts.
		if nearest.distance <= 1 && len(question.Pending) == 0 {
			break
		}
	}
	return nearest, run
}
