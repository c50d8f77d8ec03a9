package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// runDocument is what the tests read of `ingot run --json`.
type runDocument struct {
	Status string
	Jobs   []jobDocument
}

// jobDocument is a job of a runDocument.
type jobDocument struct {
	Name, Status, Key, Host string
	Cached                  bool
	Why                     []string
	Artifacts               []struct{ Path, Digest string }
	Steps                   []stepDocument
}

// stepDocument is a step of a jobDocument.
type stepDocument struct {
	Status string
	Cached bool
}

// decode parses JSON, and fails the test if that is not possible.
func decode[T any](t testing.TB, text string) (document T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return document
}

// document parses the output of a command that was given --json and has ended.
func (p *process) document() runDocument {
	p.t.Helper()
	return decode[runDocument](p.t, p.stdout.String())
}

// outcomeLabel returns "ran" or "cached" for a job or step that has passed, and otherwise its status.
func outcomeLabel(status string, cached bool) string {
	switch {
	case status != "passed":
		return status
	case cached:
		return "cached"
	}
	return "ran"
}

// outcomes describes the jobs of a run with --json, each as NAME=OUTCOME@HOST, or as NAME=OUTCOME if it had no host.
func (p *process) outcomes() string {
	var jobs []string
	for _, job := range p.document().Jobs {
		described := fmt.Sprintf("%s=%s@%s", job.Name, outcomeLabel(job.Status, job.Cached), job.Host)
		jobs = append(jobs, strings.TrimSuffix(described, "@"))
	}
	return strings.Join(jobs, " ")
}
