package api

import (
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
)

// Environment has the rules for the jobs that name it.
type Environment struct {
	Project string `json:"project"`
	Name    string `json:"name"`
	// Branches and Tags are globs. With neither, any run but a fork's may deploy.
	Branches []string `json:"branches,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	// Approvers holds users, as a Grant names them, and token:NAME. Approvals is how many of them it takes.
	Approvers []string `json:"approvers,omitempty"`
	Approvals int      `json:"approvals,omitempty"`
	// Policy is the text of an admission policy, or empty.
	Policy string `json:"policy,omitempty"`
}

// EnvironmentState is an environment, and what is in it.
type EnvironmentState struct {
	Environment
	// Current holds the deployments of the last release that was whole there. Previous is one of those that a rollback would bring back.
	Current  []Deployment `json:"current,omitempty"`
	Previous *Deployment  `json:"previous,omitempty"`
}

// EnvironmentRef names an environment.
type EnvironmentRef struct {
	ProjectRef
	Environment string `json:"environment,omitempty"`
}

// DeploymentFilter selects deployments. A field that is empty selects all.
type DeploymentFilter struct {
	EnvironmentRef
	// Digest is that of an artifact or an image, or its first six digits or more.
	Digest digest.Digest `json:"digest,omitempty"`
	// Before is the last deployment of the page before.
	Before string `json:"before,omitempty"`
}

// The statuses of a deployment that was not let through. Others are Waiting, Running or as their job has ended.
const (
	// Refused is by the environment's branches or its policy.
	Refused job.Status = "refused"
	// Rejected is by an approver.
	Rejected job.Status = "rejected"
)

// Deployment is the record of a job that came to an environment.
type Deployment struct {
	ID          string `json:"id"`
	Project     string `json:"project"`
	Environment string `json:"environment"`
	Run         string `json:"run"`
	Job         string `json:"job"`
	// Release is the same for a run and its reruns. Purpose is its run's.
	Purpose string     `json:"purpose,omitempty"`
	Release string     `json:"release"`
	Commit  Commit     `json:"commit"`
	Status  job.Status `json:"status"`
	// Why says what it waits for, or why it was not let through.
	Why   string    `json:"why,omitempty"`
	Asked time.Time `json:"asked"`
	// Cleared is when it was let through.
	Cleared  time.Time `json:"cleared,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Deliverables holds what its needs have made. MoreDeliverables counts what is past the first 200, which a filter finds too.
	Deliverables     []Deliverable `json:"cargo,omitempty"`
	MoreDeliverables int           `json:"more_cargo,omitempty"`
	// Policy is the digest of the one that gave the Verdicts, or empty.
	Policy    digest.Digest `json:"policy,omitempty"`
	Verdicts  []Verdict     `json:"verdicts,omitempty"`
	Approvals []Approval    `json:"approvals,omitempty"`
	// MayApprove is true if it waits, and the bearer's word would count.
	MayApprove bool `json:"may_approve,omitempty"`
}

// Deliverable is an artifact or an image that is deployed.
type Deliverable struct {
	Job    string        `json:"job"`
	Name   string        `json:"name"`
	Kind   string        `json:"kind"`
	Digest digest.Digest `json:"digest"`
}

// Verdict is what a rule says of all Deliverable. Subject names the first that has failed it.
type Verdict struct {
	Rule    string `json:"rule"`
	Passed  bool   `json:"passed"`
	Subject string `json:"subject,omitempty"`
	Reason  string `json:"reason"`
}

// Approval is one person's word on a deployment.
type Approval struct {
	By string `json:"by"`
	// As is the entry of the approvers that they are meant by. An approval counts while that is there.
	As      string    `json:"as"`
	Time    time.Time `json:"time"`
	Reject  bool      `json:"reject,omitempty"`
	Comment string    `json:"comment,omitempty"`
}

// Decision approves or rejects a fork's run, or a deployment. Without a job, it is about all that the run waits for.
type Decision struct {
	JobRef
	Reject  bool   `json:"reject,omitempty"`
	Comment string `json:"comment,omitempty"`
}

// DeployRequest promotes or rolls back: it runs the jobs that a run has for an environment, on what their needs made then.
type DeployRequest struct {
	EnvironmentRef
	Nonce string `json:"nonce"`
	// Run names that run. Otherwise it is the one that is in the environment From, and without that the one before the current.
	Run  string `json:"run,omitempty"`
	From string `json:"from,omitempty"`
}
