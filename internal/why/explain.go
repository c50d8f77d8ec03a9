package why

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/job"
)

// FirstRun is the reason for a job of which no execution is known.
const FirstRun = "it has not run here before"

// Question is a job for whose key no result is stored.
type Question struct {
	*Description
	// Diff compares an earlier set of source files with the one that a step
	// adds. An empty digest, or the step -1, stands for no files.
	Diff func(earlier digest.Digest, step int) (changes []source.Change, known bool)
	// Pending holds the needs whose artifacts are not known yet, and are left out.
	Pending []string
}

// Answer says why a job has to run.
type Answer struct {
	// Reasons is empty only if there are pending needs.
	Reasons []string
	// Since is the run whose execution the job was compared with, if any.
	Since string
}

var sameKeyReasons = map[ending]string{
	unfinished: "run %s began it with the same inputs, and did not finish",
	stored:     "its result from run %s was evicted",
	failed:     "it failed in run %s, and a failure is never stored",
	stepFailed: "a step failed in run %s, and even an allowed failure is never stored",
	crashed:    "a service crashed in run %s, so the result was not stored",
}

// Explain compares a job with the execution that differs least from it, and of
// those the latest. One that left a result goes before one that did not.
func (n *Notebook) Explain(question Question) (answer Answer) {
	list := n.executions(question.Spec.Name)
	if len(list) == 0 {
		return Answer{Reasons: []string{FirstRun}}
	}
	key := question.Spec.Key()
	if i := slices.IndexFunc(list, func(e execution) bool { return e.Key == key }); i >= 0 && len(question.Pending) == 0 {
		if answer.Reasons = []string{fmt.Sprintf(sameKeyReasons[list[i].Ending], list[i].Run)}; list[i].Ending == stored {
			return answer
		}
	}
	if results := slices.DeleteFunc(slices.Clone(list), func(e execution) bool { return e.Ending != stored }); len(results) > 0 || len(answer.Reasons) > 0 {
		list = results
	}
	var nearest *comparison
	for _, e := range list {
		var earlier Description
		if data, err := n.load(e); err != nil || json.Unmarshal(data, &earlier) != nil || !earlier.isWhole() {
			continue
		}
		if c := compare(n.blobs, &earlier, question); nearest == nil || c.distance < nearest.distance {
			nearest, answer.Since = c, e.Run
		}
		// Nothing can be nearer than one difference.
		if nearest.distance <= 1 && len(question.Pending) == 0 {
			break
		}
	}
	switch {
	case nearest != nil:
		answer.Reasons = append(answer.Reasons, nearest.reasons...)
	case len(answer.Reasons) == 0 && len(question.Pending) == 0:
		answer.Reasons = []string{fmt.Sprintf("it has changed since run %s, whose result was evicted", list[0].Run)}
	}
	return answer
}

func (d *Description) isWhole() bool {
	return d.Spec != nil && len(d.Steps) == len(d.Spec.Steps)
}

// gather returns what the steps of a job have of some kind.
func gather[T any](spec *job.Spec, of func(*job.Step) []T) (all []T) {
	for i := range spec.Steps {
		all = append(all, of(&spec.Steps[i])...)
	}
	return all
}
