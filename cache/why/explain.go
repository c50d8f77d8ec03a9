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

func (e execution) sameKeyReason() string {
	if e.Ending == connected {
		return fmt.Sprintf("%s in run %s, so the result was not stored", e.Connections, e.Run)
	}
	return fmt.Sprintf(sameKeyReasons[e.Ending], e.Run)
}

// Changes compares a job with its latest execution. It has no reasons if nothing differs, or is known.
func (n *Executions) Changes(question Question) Answer {
	list := n.executions(question.Spec.Name)
	if len(list) == 0 || list[0].Key == question.Spec.Key() {
		return Answer{}
	}
	earlier, known := n.describe(list[0])
	if !known {
		return Answer{}
	}
	return Answer{Reasons: compare(n.blobs, earlier, question).reasons, Since: list[0].Run}
}

// describe is false if the description is gone.
func (n *Executions) describe(e execution) (described *Description, known bool) {
	described = &Description{}
	data, err := n.load(e)
	if err != nil || json.Unmarshal(data, described) != nil || !described.isWhole() {
		return nil, false
	}
	described.hasOlderKey = described.Spec.Key() != e.Key
	return described, true
}

// Explain compares a job with the execution that differs least from it, and of
// those the latest. One that left a result goes before one that did not.
func (n *Executions) Explain(question Question) (answer Answer) {
	list := n.executions(question.Spec.Name)
	if len(list) == 0 {
		return Answer{Reasons: []string{FirstRun}}
	}
	key := question.Spec.Key()
	if i := slices.IndexFunc(list, func(e execution) bool { return e.Key == key }); i >= 0 &&
		len(question.Pending) == 0 {
		answer.Reasons = []string{list[i].sameKeyReason()}
		if list[i].passed() {
			return answer
		}
	}
	if results := slices.DeleteFunc(slices.Clone(list), func(e execution) bool { return !e.passed() }); len(results) > 0 || len(answer.Reasons) > 0 {
		list = results
	}
	var nearest *comparison
	for _, e := range list {
		earlier, known := n.describe(e)
		if !known {
			continue
		}
		if c := compare(n.blobs, earlier, question); nearest == nil || c.distance < nearest.distance {
			nearest = c
			answer.Since = e.Run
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
