package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/internal/fleet/server/statuses"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// maxWaiting is how many runs may wait for the approvers of one environment. Each of them counts among its project's
// unfinished runs, whose number is bounded.
const maxWaiting = 20

// Gates makes a Gate for each job that names an environment.
type Gates struct {
	db           *database.DB
	environments *Environments
	statuses     *statuses.Writer
	// serverURL begins the link to the page on which a deployment is approved.
	serverURL string
}

// NewGates returns the Gates of the given environments.
func NewGates(db *database.DB, environments *Environments, writer *statuses.Writer, serverURL string) *Gates {
	return &Gates{db: db, environments: environments, statuses: writer, serverURL: serverURL}
}

// Candidate is a job that wants to deploy. Its needs have ended.
type Candidate struct {
	Job *pipeline.Job
	Run *record.PlannedRun
	// Lease is the coordinator's lease on the run. The gate writes nothing once that has ended.
	Lease record.RunLease
	// Attestor gathers the evidence of the job's needs.
	Attestor *attest.Attestor
}

// Gate keeps one job from its environment, and so from that environment's secrets, until the rules are met.
// All that it decides is stored in the job's deployment, so another replica's Gate goes on from there.
type Gate struct {
	gates     *Gates
	candidate Candidate
	// passedRules holds the rules that the job was last found to meet, not counting approvals.
	passedRules *record.Environment
}

// For returns the Gate of a job. If the job can never deploy to the environment that it names, For says why instead.
func (g *Gates) For(ctx context.Context, candidate Candidate) (*Gate, *job.Failure, error) {
	run := &candidate.Run.Run
	environment := candidate.Job.Environment
	if run.Scope == string(cache.Fork) {
		return nil, &job.Failure{
			Message: "a fork's run cannot deploy",
			Fix:     "leave the job out with `if: '!event.fork'`",
		}, nil
	}
	if !text.IsName(environment) {
		return nil, &job.Failure{
			Message: "an environment needs a name of up to 200 printable bytes that starts with no dot",
		}, nil
	}
	err := g.environments.CheckSpelling(ctx, run.Project, environment)
	if fault.IsMistake(err) {
		return nil, &job.Failure{Message: err.Error()}, nil
	}
	if err != nil {
		return nil, nil, err
	}
	return &Gate{gates: g, candidate: candidate}, nil, nil
}

// Advance applies the rules once, stores what has changed, and returns the job's deployment. Its status is
// record.Waiting as long as approvals are missing, and record.Running once the job may start.
func (g *Gate) Advance(ctx context.Context) (record.Deployment, error) {
	stored, isStored, err := g.findDeployment(ctx)
	if err != nil {
		return stored, err
	}
	deployment := stored
	if !isStored {
		deployment, err = g.newDeployment(ctx)
		if err != nil {
			return deployment, err
		}
	}
	if deployment.Status != record.Waiting {
		return deployment, nil
	}

	if err := g.judge(ctx, &deployment); err != nil {
		return deployment, err
	}
	if deployment.Status == stored.Status && deployment.Why == stored.Why && deployment.Policy == stored.Policy {
		return deployment, nil
	}
	return g.store(ctx, deployment, isStored)
}

func (g *Gate) findDeployment(ctx context.Context) (deployment record.Deployment, found bool, err error) {
	deployments, err := g.gates.db.Deployments().OfRun(ctx, g.candidate.Run.Run.ID)
	if err != nil {
		return record.Deployment{}, false, err
	}
	for _, deployment := range deployments {
		if deployment.Job == g.candidate.Job.Name {
			return deployment, true, nil
		}
	}
	return record.Deployment{}, false, nil
}

// newDeployment returns a deployment that waits, and is not stored yet. It creates an environment that does not
// exist, without rules.
func (g *Gate) newDeployment(ctx context.Context) (record.Deployment, error) {
	db := g.gates.db
	run := &g.candidate.Run.Run
	environment := g.candidate.Job.Environment
	if err := db.Environments().Add(ctx, run.Project, environment); err != nil {
		return record.Deployment{}, err
	}
	id, err := db.NextID(ctx, run.Project)
	if err != nil {
		return record.Deployment{}, err
	}
	return record.Deployment{
		ID:          id,
		Project:     run.Project,
		Environment: environment,
		Run:         run.ID,
		Job:         g.candidate.Job.Name,
		Release:     runs.GroupOrder(g.candidate.Run),
		Purpose:     run.Purpose,
		Commit:      run.Commit,
		Status:      record.Waiting,
		Asked:       time.Now().UTC(),
	}, nil
}

// judge applies the environment's present rules to a deployment that waits, and sets its status and its reason.
func (g *Gate) judge(ctx context.Context, deployment *record.Deployment) error {
	rules, err := g.gates.db.Environments().Get(ctx, deployment.Project, deployment.Environment)
	if errors.Is(err, database.ErrNotFound) {
		end(deployment, record.Refused, "the environment has been deleted")
		return nil
	}
	if err != nil {
		return err
	}

	missingApprovals := rules.Approvals - len(countedApprovals(rules, *deployment))
	isApproved := missingApprovals <= 0
	// A job is checked afresh before it goes ahead, as an agent may have been revoked, or a scan may have become too
	// old.
	if isApproved || !reflect.DeepEqual(g.passedRules, &rules) {
		whyNotAdmitted, err := g.admit(ctx, rules, deployment)
		if err != nil {
			return err
		}
		if why := cmp.Or(whyRefIsBarred(rules, g.candidate.Run.Run.Commit), whyNotAdmitted); why != "" {
			end(deployment, record.Refused, why)
			return nil
		}
		g.passedRules = &rules
	}

	if !isApproved {
		return g.keepWaiting(ctx, deployment, rules, missingApprovals)
	}
	deployment.Status = record.Running
	deployment.Why = ""
	deployment.Cleared = time.Now().UTC()
	return nil
}

// keepWaiting says whom a deployment waits for. It cancels one that has waited too long, or behind too many newer ones.
func (g *Gate) keepWaiting(
	ctx context.Context, deployment *record.Deployment, rules record.Environment, missingApprovals int,
) error {
	newer, err := g.gates.db.Deployments().CountNewerWaiting(ctx, *deployment)
	if err != nil {
		return err
	}
	switch {
	case newer >= maxWaiting:
		end(deployment, job.Canceled, fmt.Sprintf("%d newer runs wait for approval", newer))
	case time.Since(deployment.Asked) > runs.ApprovalLife:
		end(deployment, job.Canceled, "no one has approved it within a week")
	case rules.Approvals > 1:
		deployment.Why = fmt.Sprintf("waiting for %d of %d approvals by %s",
			missingApprovals, rules.Approvals, strings.Join(rules.Approvers, ", "))
	default:
		deployment.Why = "waiting for approval by " + strings.Join(rules.Approvers, " or ")
	}
	return nil
}

// end gives a deployment that does not go ahead its last status.
func end(deployment *record.Deployment, status job.Status, why string) {
	deployment.Status = status
	deployment.Why = why
	deployment.Finished = time.Now().UTC()
}

// whyRefIsBarred says why an environment's branches and tags do not let a commit in. It returns "" if they do.
func whyRefIsBarred(rules record.Environment, commit record.Commit) string {
	var origin string
	switch {
	case len(rules.Branches) == 0 && len(rules.Tags) == 0:
		return ""
	case !commit.Verified:
		origin = "a working tree"
	case commit.Number != 0:
		origin = "a pull request"
	case commit.Tag != "" && !pipeline.Names(rules.Tags).Match(commit.Tag):
		origin = "the tag " + commit.Tag
	case commit.Tag == "" && !pipeline.Names(rules.Branches).Match(commit.Branch):
		origin = "the branch " + commit.Branch
	default:
		return ""
	}
	return fmt.Sprintf("it takes only %s, and this run is of %s", describeRefs(rules), origin)
}

// store writes a deployment that has been judged, and returns it as stored. If an approver has changed the stored
// deployment meanwhile, store leaves that as it is. The approver's change wakes the job, which is judged again.
func (g *Gate) store(ctx context.Context, judged record.Deployment, wasStored bool) (record.Deployment, error) {
	if err := ctx.Err(); err != nil {
		return judged, err
	}
	current := judged
	err := g.gates.db.Write(ctx, func(tx database.Tx) error {
		if err := tx.Deployments().Add(ctx, judged); err != nil {
			return err
		}
		locked, err := tx.Deployments().Lock(ctx, judged.Run, judged.Job)
		if err != nil {
			return err
		}
		if wasStored && (locked.Status != record.Waiting || len(locked.Approvals) != len(judged.Approvals)) {
			current = locked
			return nil
		}

		// Add has cut the list of deliverables short, and Update must not store the whole list again.
		current.Deliverables = locked.Deliverables
		current.MoreDeliverables = locked.MoreDeliverables
		if err := tx.Deployments().Update(ctx, current); err != nil {
			return err
		}
		if current.Status == record.Waiting {
			return g.announceWait(ctx, tx, current)
		}
		return g.auditDecision(ctx, tx, current)
	})
	return current, err
}

// announceWait tells those who follow the run, and its forge, that a deployment waits.
func (g *Gate) announceWait(ctx context.Context, tx database.Tx, deployment record.Deployment) error {
	page := g.gates.serverURL + api.JobPage(deployment.Run, deployment.Job)
	message := fmt.Sprintf("job %s is %s: `ingot approve %s`, or %s",
		deployment.Job, deployment.Why, deployment.Run, page)
	notice := record.Event{Kind: record.RunNotice, Text: message}
	if err := tx.Events().Append(ctx, g.candidate.Lease, notice); err != nil {
		return err
	}
	return g.gates.statuses.JobAwaitsApproval(ctx, tx, g.candidate.Run, deployment.Job, deployment.Environment)
}

// auditDecision notes in the audit log that the gate has let a deployment through, or has stopped it.
func (g *Gate) auditDecision(ctx context.Context, tx database.Tx, deployment record.Deployment) error {
	if err := tx.RunLeases().Check(ctx, g.candidate.Lease); err != nil {
		return err
	}
	action := "let through"
	target := fmt.Sprintf("job %s of run %s to %s of %s",
		deployment.Job, deployment.Run, deployment.Environment, deployment.Project)
	if deployment.Status != record.Running {
		action = "stop"
		target += ": " + deployment.Why
	}
	return tx.AuditLog().Add(ctx, "the server", action, text.Printable(target))
}
