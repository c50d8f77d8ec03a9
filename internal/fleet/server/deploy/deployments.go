package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
)

// digestPrefix matches enough of a digest to search by.
var digestPrefix = regexp.MustCompile(`^sha256:[0-9a-f]{6,64}$`)

// Deployments lists deployments, and takes the decisions of their approvers.
type Deployments struct {
	db    *database.DB
	audit *auth.AuditLog
	holds *runs.Holds
}

// NewDeployments returns the deployments of a database. holds gets the decisions that are about a whole run.
func NewDeployments(db *database.DB, audit *auth.AuditLog, holds *runs.Holds) *Deployments {
	return &Deployments{db: db, audit: audit, holds: holds}
}

// OfRun returns the deployments of a run that the caller may see.
func (d *Deployments) OfRun(ctx context.Context, caller *auth.Caller, runID string) ([]api.Deployment, error) {
	deployments, err := d.db.Deployments().OfRun(ctx, runID)
	if err != nil {
		return nil, err
	}
	return d.asSeenBy(ctx, caller, deployments)
}

// List returns a page of a project's deployments, the newest first.
func (d *Deployments) List(
	ctx context.Context, caller *auth.Caller, request api.DeploymentFilter,
) ([]api.Deployment, error) {
	project, err := caller.Project(request.Project)
	if err != nil {
		return nil, err
	}
	filter := convert.ToRecordDeploymentFilter(request)
	filter.Project = project
	if err := text.CheckStorable("the filter", filter.Environment+filter.Before+filter.Digest.String()); err != nil {
		return nil, err
	}
	if filter.Digest != "" {
		digits := strings.TrimPrefix(strings.ToLower(filter.Digest.String()), "sha256:")
		filter.Digest = digest.NewDigestFromEncoded(digest.SHA256, digits)
		if !digestPrefix.MatchString(filter.Digest.String()) {
			return nil, refusal.Invalid("give a SHA-256 digest, or at least its first six digits")
		}
	}

	deployments, err := d.db.Deployments().List(ctx, filter)
	if err != nil {
		return nil, err
	}
	// A misspelt environment must not look like one that has had no deployment.
	if len(deployments) == 0 && filter.Environment != "" {
		_, err := d.db.Environments().Get(ctx, project, filter.Environment)
		name := text.Printable(filter.Environment)
		return nil, refusal.IfNotFound(err, "the project %s has no environment %s", project, name)
	}
	return d.asSeenBy(ctx, caller, deployments)
}

// asSeenBy converts deployments for an answer, and says of each that waits whether the caller may approve it.
func (d *Deployments) asSeenBy(
	ctx context.Context, caller *auth.Caller, deployments []record.Deployment,
) ([]api.Deployment, error) {
	seen := convert.Each(deployments, convert.ToAPIDeployment)
	for i, deployment := range deployments {
		if deployment.Status != record.Waiting {
			continue
		}
		// An environment that has been deleted has no approvers.
		environment, err := d.db.Environments().Get(ctx, deployment.Project, deployment.Environment)
		if err != nil && !errors.Is(err, database.ErrNotFound) {
			return nil, err
		}
		seen[i].MayApprove = checkMayApprove(caller, environment, deployment) == nil
	}
	return seen, nil
}

// countedApprovals returns the approvals of a deployment that count: one for each person who is still an approver.
func countedApprovals(environment record.Environment, deployment record.Deployment) []record.Approval {
	var counted []record.Approval
	for _, approval := range deployment.Approvals {
		if slices.Contains(environment.Approvers, approval.As) && !hasApprovalBy(counted, approval.By) {
			counted = append(counted, approval)
		}
	}
	return counted
}

func hasApprovalBy(approvals []record.Approval, name string) bool {
	return slices.ContainsFunc(approvals, func(approval record.Approval) bool { return approval.By == name })
}

// checkMayApprove returns a refusal if the caller's approval of a deployment would not count.
func checkMayApprove(caller *auth.Caller, environment record.Environment, deployment record.Deployment) error {
	if caller.RoleIn(deployment.Project) == api.Reader || !slices.ContainsFunc(environment.Approvers, caller.Matches) {
		approvers := cmp.Or(strings.Join(environment.Approvers, ", "), "none")
		return refusal.Denied("%s is no approver of %s; those are %s", caller.Name(), environment.Name, approvers)
	}
	if hasApprovalBy(countedApprovals(environment, deployment), caller.Name()) {
		return refusal.Denied("%s has approved job %s already", caller.Name(), deployment.Job)
	}
	return nil
}

// Decide approves or rejects what a run waits for: the run itself if it is held (see runs.Holds), or else the
// deployment of the job that is named, or else all of its deployments that wait.
func (d *Deployments) Decide(ctx context.Context, caller *auth.Caller, decision api.Decision) error {
	run, err := runs.Find(ctx, d.db, caller, decision.Run)
	if err != nil {
		return err
	}
	if run.Held && decision.Job == "" {
		return d.holds.Decide(ctx, caller, run, decision)
	}
	environmentName, jobNames, err := d.findWaiting(ctx, run.ID, decision.Job)
	if err != nil {
		return err
	}

	approval := record.Approval{
		By:      caller.Name(),
		Time:    time.Now().UTC(),
		Reject:  decision.Reject,
		Comment: text.Printable(decision.Comment),
	}
	action := "approve deployment"
	if decision.Reject {
		action = "reject deployment"
	}
	target := text.Printable(fmt.Sprintf("run %s to %s: %s", run.ID, environmentName, strings.Join(jobNames, ", ")))
	return d.audit.Write(ctx, caller, action, target, func(tx database.Tx) error {
		environment, err := tx.Environments().Get(ctx, run.Project, environmentName)
		if err != nil {
			return err
		}
		for _, name := range jobNames {
			deployment, err := tx.Deployments().Lock(ctx, run.ID, name)
			if err != nil {
				return err
			}
			if err := addApproval(&deployment, environment, caller, approval); err != nil {
				return err
			}
			if err := tx.Deployments().Update(ctx, deployment); err != nil {
				return err
			}
		}
		return nil
	})
}

// findWaiting returns the jobs of a run that wait for approval, or only the one that is named, and their environment.
// It refuses if they wait for several, as one approval must not let into production what was meant for staging.
func (d *Deployments) findWaiting(
	ctx context.Context, runID, onlyJob string,
) (environment string, jobNames []string, err error) {
	deployments, err := d.db.Deployments().OfRun(ctx, runID)
	if err != nil {
		return "", nil, err
	}
	for _, deployment := range deployments {
		if deployment.Status != record.Waiting || (onlyJob != "" && deployment.Job != onlyJob) {
			continue
		}
		if len(jobNames) > 0 && deployment.Environment != environment {
			return "", nil, refusal.Invalid("run %s waits for both %s and %s; name one of the jobs %s and %s",
				runID, environment, deployment.Environment, jobNames[0], deployment.Job)
		}
		environment = deployment.Environment
		jobNames = append(jobNames, deployment.Job)
	}

	switch {
	case len(jobNames) > 0:
		return environment, jobNames, nil
	case onlyJob == "":
		return "", nil, refusal.Unable("run %s waits for no approval", runID)
	}
	return "", nil, refusal.Unable("job %s of run %s waits for no approval", text.Printable(onlyJob), runID)
}

// addApproval adds the caller's approval or rejection to a deployment. A rejection ends the deployment.
func addApproval(
	deployment *record.Deployment, environment record.Environment, caller *auth.Caller, approval record.Approval,
) error {
	if deployment.Status != record.Waiting {
		return refusal.Unable("job %s no longer waits for approval", deployment.Job)
	}
	// An approver who has approved may still change their mind.
	approverIndex := slices.IndexFunc(environment.Approvers, caller.Matches)
	isRejectionByApprover := approval.Reject && approverIndex >= 0
	if !isRejectionByApprover {
		if err := checkMayApprove(caller, environment, *deployment); err != nil {
			return err
		}
	}

	approval.As = environment.Approvers[approverIndex]
	deployment.Approvals = append(deployment.Approvals, approval)
	if approval.Reject {
		deployment.Status = record.Rejected
		deployment.Why = runs.Rejection(approval.By, approval.Comment)
		deployment.Finished = approval.Time
	}
	return nil
}
