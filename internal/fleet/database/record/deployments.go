package record

import (
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
)

// Environment holds the rules for the jobs that deploy to it.
type Environment struct {
	Project string `json:"project"`
	Name    string `json:"name"`
	// Branches and Tags are globs. If both are empty, any run may deploy, except a fork's.
	Branches []string `json:"branches,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	// Approvers holds users, as a Grant names them, and tokens as token:NAME.
	Approvers []string `json:"approvers,omitempty"`
	// Approvals is how many approvers must approve a deployment.
	Approvals int `json:"approvals,omitempty"`
	// Policy is the text of an admission policy, or is empty.
	Policy string `json:"policy,omitempty"`
}

// Deployment is the history of a job that has come to the gate of an environment.
type Deployment struct {
	ID          string `json:"id"`
	Project     string `json:"project"`
	Environment string `json:"environment"`
	Run         string `json:"run"`
	Job         string `json:"job"`
	// Purpose is the purpose of the run.
	Purpose string `json:"purpose,omitempty"`
	// Release is an ID that a run shares with its reruns.
	Release string     `json:"release"`
	Commit  Commit     `json:"commit"`
	Status  job.Status `json:"status"`
	// Why says what the deployment waits for, or why it was not let through.
	Why   string    `json:"why,omitempty"`
	Asked time.Time `json:"asked"`
	// Cleared is when the deployment was let through.
	Cleared  time.Time `json:"cleared,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Deliverables holds what the job's needs have made. Only the first 200 are stored here.
	Deliverables []Deliverable `json:"cargo,omitempty"`
	// MoreDeliverables counts the rest, which a DeploymentFilter still finds.
	MoreDeliverables int `json:"more_cargo,omitempty"`
	// Policy is the digest of the policy that gave the Verdicts, or is empty.
	Policy    digest.Digest `json:"policy,omitempty"`
	Verdicts  []Verdict     `json:"verdicts,omitempty"`
	Approvals []Approval    `json:"approvals,omitempty"`
}

// Deliverable is an artifact or an image that is deployed.
type Deliverable struct {
	Job    string        `json:"job"`
	Name   string        `json:"name"`
	Kind   string        `json:"kind"`
	Digest digest.Digest `json:"digest"`
}

// Verdict is what one rule of a policy says of all deliverables.
type Verdict struct {
	Rule   string `json:"rule"`
	Passed bool   `json:"passed"`
	// Subject names the first deliverable that has failed the rule.
	Subject string `json:"subject,omitempty"`
	Reason  string `json:"reason"`
}

// Approval is one approver's decision on a deployment.
type Approval struct {
	By string `json:"by"`
	// As is the entry of the environment's approvers that matched. The approval counts while that entry is there.
	As      string    `json:"as"`
	Time    time.Time `json:"time"`
	Reject  bool      `json:"reject,omitempty"`
	Comment string    `json:"comment,omitempty"`
}

// DeploymentFilter selects deployments of a project. Any other field that is empty selects all.
type DeploymentFilter struct {
	Project     string
	Environment string
	// Digest is the digest of a deliverable, or the beginning of one.
	Digest digest.Digest
	// Before is the ID of the last deployment on the previous page.
	Before string
}
