package api

import (
	"time"

	"github.com/ingot-ci/ingot/job"
)

// The routes that show runs.
var (
	ListRuns = method[RunFilter, List[Run]]("RunService/List", "The latest runs.", Admin, Member, Reader)
)

// RunFilter selects runs. A field that is empty selects all.
type RunFilter struct {
	ProjectRef
	Status job.Status `json:"status,omitempty"`
	// Ref is the name of a branch or a tag, or #NUMBER for a pull request.
	Ref   string `json:"ref,omitempty"`
	Event string `json:"event,omitempty"`
	// Before is the last run of the page before. Limit is at most 100, which is the default.
	Before string `json:"before,omitempty"`
	Limit  int    `json:"limit,omitempty"`
}

// JobRef names a job of a run.
type JobRef struct {
	RunRef
	Job string `json:"job"`
}

// Node is a job's place in its run.
type Node struct {
	Name  string   `json:"name"`
	Needs []string `json:"needs,omitempty"`
	// Manual is true for a job that runs only when it is asked for.
	Manual      bool   `json:"manual,omitempty"`
	Environment string `json:"environment,omitempty"`
}

// The statuses of a job that has not ended, besides Running.
const (
	// Pending is that of a job whose needs have not ended.
	Pending job.Status = "pending"
	// Waiting is that of a job that lacks an agent, its concurrency group or an approval.
	Waiting job.Status = "waiting"
)

// JobState is how a job stands.
type JobState struct {
	Node
	Status job.Status `json:"status"`
	// Why says why it waits.
	Why string `json:"why,omitempty"`
	// Queued is when it had its turn, and Began when an agent took it.
	Queued time.Time `json:"queued,omitzero"`
	Began  time.Time `json:"began,omitzero"`
	Ended  time.Time `json:"ended,omitzero"`
	Agent  string    `json:"agent,omitempty"`
	// Outcome is nil until it has ended. Error says how it was lost.
	Outcome *job.Outcome `json:"outcome,omitempty"`
	Error   string       `json:"error,omitempty"`
	// Deployment is nil unless it has come to its environment.
	Deployment *Deployment `json:"deployment,omitempty"`
}
