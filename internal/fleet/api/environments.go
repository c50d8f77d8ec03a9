package api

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
	// Approvers holds users, as a Grant names them, and tokens as token:NAME. Approvals is how many of them must
	// approve a deployment.
	Approvers []string `json:"approvers,omitempty"`
	Approvals int      `json:"approvals,omitempty"`
	// Policy is the text of an admission policy, or is empty.
	Policy string `json:"policy,omitempty"`
}

// EnvironmentState is an environment, and what is deployed to it.
type EnvironmentState struct {
	Environment
	// Current holds the deployments of the last release whose deployments all passed. Previous is one of the
	// deployments that a rollback would bring back.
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
	// Digest is the digest of an artifact or an image, or at least its first six digits.
	Digest digest.Digest `json:"digest,omitempty"`
	// Before is the ID of the last deployment on the previous page.
	Before string `json:"before,omitempty"`
}

// The statuses of a deployment that was not let through. Any other deployment is Waiting or Running, or has the status
// with which its job has ended.
const (
	// Refused means that the environment's branches, tags or policy do not allow the deployment.
	Refused job.Status = "refused"
	// Rejected means that an approver has turned the deployment down.
	Rejected job.Status = "rejected"
)

// Deployment is the history of a job that has come to the gate of an environment.
type Deployment struct {
	ID          string `json:"id"`
	Project     string `json:"project"`
	Environment string `json:"environment"`
	Run         string `json:"run"`
	Job         string `json:"job"`
	// Purpose is the purpose of the run. Release is an ID that a run shares with its reruns.
	Purpose string     `json:"purpose,omitempty"`
	Release string     `json:"release"`
	Commit  Commit     `json:"commit"`
	Status  job.Status `json:"status"`
	// Why says what the deployment waits for, or why it was not let through.
	Why   string    `json:"why,omitempty"`
	Asked time.Time `json:"asked"`
	// Cleared is when the deployment was let through.
	Cleared  time.Time `json:"cleared,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Deliverables holds the first 200 things that the job's needs have made. MoreDeliverables counts the rest, which a
	// DeploymentFilter still finds.
	Deliverables     []Deliverable `json:"cargo,omitempty"`
	MoreDeliverables int           `json:"more_cargo,omitempty"`
	// Policy is the digest of the policy that gave the Verdicts, or is empty.
	Policy    digest.Digest `json:"policy,omitempty"`
	Verdicts  []Verdict     `json:"verdicts,omitempty"`
	Approvals []Approval    `json:"approvals,omitempty"`
	// MayApprove is true if the deployment waits, and an approval by the caller would count.
	MayApprove bool `json:"may_approve,omitempty"`
}

// Deliverable is an artifact or an image that is deployed.
type Deliverable struct {
	Job    string        `json:"job"`
	Name   string        `json:"name"`
	Kind   string        `json:"kind"`
	Digest digest.Digest `json:"digest"`
}

// Verdict is what one rule of a policy says of all deliverables. Subject names the first deliverable that has failed
// the rule.
type Verdict struct {
	Rule    string `json:"rule"`
	Passed  bool   `json:"passed"`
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

// Decision approves or rejects a fork's run, or a deployment. Without a job, it applies to every approval that the run
// waits for.
type Decision struct {
	JobRef
	Reject  bool   `json:"reject,omitempty"`
	Comment string `json:"comment,omitempty"`
}

// DeployRequest promotes or rolls back. It repeats an earlier run's jobs for an environment, using the artifacts and
// images that their needs built in that run.
type DeployRequest struct {
	EnvironmentRef
	Nonce string `json:"nonce"`
	// Run names the earlier run. Without Run, it is the run that is deployed to the environment From. Without either,
	// it is the run that was deployed before the current one.
	Run  string `json:"run,omitempty"`
	From string `json:"from,omitempty"`
}
