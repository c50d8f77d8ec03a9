package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// maxWaiting is how many runs may wait for one environment's approvers. Each holds a place among its project's unfinished runs.
const maxWaiting = 20

// gate keeps a job from its environment until that environment's rules are met.
type gate struct {
	*coordinator
	job *pipeline.Job
	// judged holds the rules under which the job has been found fit, apart from its approvals.
	judged *record.Environment
}

// Admit is the one way to an environment's secrets.
func (c *coordinator) Admit(ctx context.Context, j *pipeline.Job) (*job.Failure, error) {
	if j.Environment == "" {
		return nil, nil
	} else if c.Run.Scope == string(cache.Fork) {
		return &job.Failure{
			Message: "a fork's run cannot deploy",
			Fix:     "leave the job out with `if: '!event.fork'`",
		}, nil
	} else if checkName("", j.Environment) != nil {
		return &job.Failure{
			Message: "an environment needs a name of up to 200 printable bytes that starts with no dot",
		}, nil
	} else if err := c.checkSpelling(c.life, c.Run.Project, j.Environment); fault.IsMistake(err) {
		return &job.Failure{Message: err.Error()}, nil
	} else if c.check(err) != nil {
		return nil, err
	}
	decided, stop := c.db.Subscribe(database.DecisionsTopic(c.Run.ID))
	defer stop()
	for g := (&gate{coordinator: c, job: j}); ; {
		switch d, err := g.advance(); {
		case c.check(err) != nil:
			return nil, err
		// One that was overtaken before a takeover is only found to be so again.
		case d.Status == record.Running || d.Status == job.Skipped:
			// They may have been changed while it waited.
			return nil, c.readSecrets()
		case d.Status != record.Waiting:
			return &job.Failure{Message: fmt.Sprintf("it may not deploy to %s: %s", j.Environment, d.Why)}, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-decided:
		case <-time.After(min(5*time.Second, c.Lease/6)):
		}
	}
}

// advance records what has become of the deployment since it was last looked at.
func (g *gate) advance() (record.Deployment, error) {
	known, err := g.db.Deployments().OfRun(g.life, g.Run.ID)
	if err != nil {
		return record.Deployment{}, err
	}
	var was record.Deployment
	if i := slices.IndexFunc(known, func(d record.Deployment) bool { return d.Job == g.job.Name }); i >= 0 {
		was = known[i]
	} else if err := g.db.Environments().Add(g.life, g.Run.Project, g.job.Environment); err != nil {
		return was, err
	}
	d := was
	if d.ID == "" {
		now := time.Now().UTC()
		id, err := g.db.NextID(g.life, g.Run.Project)
		if err != nil {
			return was, err
		}
		d = record.Deployment{
			ID: id, Project: g.Run.Project, Environment: g.job.Environment, Run: g.Run.ID, Job: g.job.Name,
			Release: g.turn(), Purpose: g.Run.Purpose, Commit: g.Run.Commit, Status: record.Waiting, Asked: now,
		}
	}
	if d.Status != record.Waiting {
		return d, nil
	} else if err := g.judge(&d); err != nil || d.Status == was.Status && d.Why == was.Why && d.Policy == was.Policy {
		return d, err
	}
	err = g.write(func(tx database.Tx) error {
		if err := tx.Deployments().Add(g.life, d); err != nil {
			return err
		}
		// An approver who has been quicker has woken the gate, which then looks again.
		locked, err := tx.Deployments().Lock(g.life, d.Run, d.Job)
		if err != nil || was.ID != "" && (locked.Status != record.Waiting || len(locked.Approvals) != len(d.Approvals)) {
			d = locked
			return err
		}
		d.Deliverables = locked.Deliverables
		d.MoreDeliverables = locked.MoreDeliverables
		return cmp.Or(tx.Deployments().Update(g.life, d), g.announce(tx, d))
	})
	return d, err
}

func (g *gate) announce(tx database.Tx, d record.Deployment) error {
	if d.Status == record.Waiting {
		notice := record.Event{
			Kind: record.RunNotice,
			Text: fmt.Sprintf("job %s is %s: `ingot approve %s`, or %s", d.Job, d.Why, d.Run,
				g.URL+api.JobPage(d.Run, d.Job)),
		}
		return cmp.Or(tx.Events().Append(g.life, g.charge, notice),
			g.herald(&g.PlannedRun).
				job(g.life, tx, d.Job, forge.Pending, "Waiting for approval to deploy to "+d.Environment))
	}
	action := "let through"
	target := fmt.Sprintf("job %s of run %s to %s of %s", d.Job, d.Run, d.Environment, d.Project)
	if d.Status != record.Running {
		action = "stop"
		target = target + ": " + d.Why
	}
	return cmp.Or(tx.RunLeases().Check(g.life, g.charge), tx.AuditLog().Add(g.life, "the server", action, printable(target)))
}

// judge sets the status of a deployment that has been waiting.
func (g *gate) judge(d *record.Deployment) error {
	end := func(status job.Status, why string) error {
		d.Status = status
		d.Why = why
		d.Finished = time.Now().UTC()
		return nil
	}
	rules, err := g.db.Environments().Get(g.life, d.Project, d.Environment)
	if errors.Is(err, database.ErrNotFound) {
		return end(record.Refused, "the environment has been deleted")
	} else if err != nil {
		return err
	}
	lacking := rules.Approvals - len(counted(rules, *d))
	// Before it goes ahead it is judged afresh, as an agent may have been revoked, or a scan grown old.
	if lacking <= 0 || !reflect.DeepEqual(g.judged, &rules) {
		refusal, err := g.admission(rules, d)
		refusal = cmp.Or(misplaced(rules, g.Run.Commit), refusal)
		if err != nil {
			return err
		} else if refusal != "" {
			return end(record.Refused, refusal)
		}
		g.judged = &rules
	}
	if lacking <= 0 {
		d.Status = record.Running
		d.Why = ""
		d.Cleared = time.Now().UTC()
		return nil
	}
	switch newer, err := g.db.Deployments().CountNewerWaiting(g.life, *d); {
	case err != nil:
		return err
	case newer >= maxWaiting:
		return end(job.Canceled, fmt.Sprintf("%d newer runs wait for approval", newer))
	case time.Since(d.Asked) > approvalLife:
		return end(job.Canceled, "no one has approved it within a week")
	}
	d.Why = "waiting for approval by " + strings.Join(rules.Approvers, " or ")
	if rules.Approvals > 1 {
		d.Why = fmt.Sprintf("waiting for %d of %d approvals by %s", lacking, rules.Approvals,
			strings.Join(rules.Approvers, ", "))
	}
	return nil
}

// misplaced says why a commit may not go to an environment, or is empty.
func misplaced(e record.Environment, commit record.Commit) string {
	var of string
	switch {
	case len(e.Branches)+len(e.Tags) == 0:
		return ""
	case !commit.Verified:
		of = "a working tree"
	case commit.Number != 0:
		of = "a pull request"
	case commit.Tag != "" && !pipeline.Names(e.Tags).Match(commit.Tag):
		of = "the tag " + commit.Tag
	case commit.Tag == "" && !pipeline.Names(e.Branches).Match(commit.Branch):
		of = "the branch " + commit.Branch
	default:
		return ""
	}
	return fmt.Sprintf("it takes only %s, and this run is of %s", sources(e), of)
}
