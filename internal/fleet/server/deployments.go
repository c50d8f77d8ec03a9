package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// counted returns the approvals of those who are still approvers.
func counted(e record.Environment, d record.Deployment) (approvals []record.Approval) {
	for _, a := range d.Approvals {
		if slices.Contains(e.Approvers, a.As) &&
			!slices.ContainsFunc(approvals, func(earlier record.Approval) bool { return earlier.By == a.By }) {
			approvals = append(approvals, a)
		}
	}
	return approvals
}

// objection says why a bearer's word on a deployment would not count, or is empty.
func (b *bearer) objection(e record.Environment, d record.Deployment) string {
	switch {
	case b.roles.in(d.Project) == api.Reader || !slices.ContainsFunc(e.Approvers, b.is):
		return fmt.Sprintf("%s is no approver of %s; those are %s", b.name(), e.Name,
			cmp.Or(strings.Join(e.Approvers, ", "), "none"))
	case slices.ContainsFunc(counted(e, d), func(a record.Approval) bool { return a.By == b.name() }):
		return fmt.Sprintf("%s has approved job %s already", b.name(), d.Job)
	}
	return ""
}

// asSeenBy fills in MayApprove.
func (s *Server) asSeenBy(ctx context.Context, b *bearer, deployments []record.Deployment) ([]api.Deployment, error) {
	seen := convert.Each(deployments, convert.ToAPIDeployment)
	for i, d := range deployments {
		if d.Status != record.Waiting {
			continue
		}
		e, err := s.db.Environments().Get(ctx, d.Project, d.Environment)
		if err != nil && !errors.Is(err, database.ErrNotFound) {
			return nil, err
		}
		seen[i].MayApprove = b.objection(e, d) == ""
	}
	return seen, nil
}

// deploymentsOf returns those of a run, as a bearer sees them.
func (s *Server) deploymentsOf(ctx context.Context, b *bearer, run string) ([]api.Deployment, error) {
	deployments, err := s.db.Deployments().OfRun(ctx, run)
	if err != nil {
		return nil, err
	}
	return s.asSeenBy(ctx, b, deployments)
}

var digestStart = regexp.MustCompile(`^sha256:[0-9a-f]{6,64}$`)

func (s *Server) listDeployments(
	ctx context.Context,
	b *bearer,
	filter api.DeploymentFilter,
) (list api.List[api.Deployment], err error) {
	filter.Project, err = b.project(filter.Project)
	if err != nil {
		return list, err
	}
	if err := checkText("the filter", filter.Environment+filter.Before+filter.Digest.String()); err != nil {
		return list, err
	}
	if given := filter.Digest.String(); given != "" {
		filter.Digest = digest.Digest("sha256:" + strings.TrimPrefix(strings.ToLower(given), "sha256:"))
		if !digestStart.MatchString(filter.Digest.String()) {
			return list, invalid("give a SHA-256 digest, or at least its first six digits")
		}
	}
	deployments, err := s.db.Deployments().List(ctx, convert.ToRecordDeploymentFilter(filter))
	if len(deployments) == 0 && err == nil && filter.Environment != "" {
		_, err = s.db.Environments().Get(ctx, filter.Project, filter.Environment)
		err = lacks(err, "the project %s has no environment %s", filter.Project, printable(filter.Environment))
	}
	if err != nil {
		return list, err
	}
	return listOf(s.asSeenBy(ctx, b, deployments))
}

func (s *Server) decide(ctx context.Context, b *bearer, decision api.Decision) error {
	run, err := s.runFor(ctx, b, decision.Run)
	if err != nil {
		return err
	}
	action := "approve"
	if decision.Reject {
		action = "reject"
	}
	if run.Held && decision.Job == "" {
		return s.decideHold(ctx, b, action, run, decision)
	}
	waiting, err := s.db.Deployments().OfRun(ctx, run.ID)
	waiting = slices.DeleteFunc(waiting,
		func(d record.Deployment) bool {
			return d.Status != record.Waiting || d.Job != cmp.Or(decision.Job, d.Job)
		})
	switch {
	case err != nil:
		return err
	case len(waiting) == 0 && decision.Job == "":
		return unable("run %s waits for no approval", run.ID)
	case len(waiting) == 0:
		return unable("job %s of run %s waits for no approval", printable(decision.Job), run.ID)
	}
	var jobs []string
	for _, d := range waiting {
		// One word must not let into production what was meant for staging.
		jobs = append(jobs, d.Job)
		if d.Environment != waiting[0].Environment {
			return invalid("run %s waits for both %s and %s; name one of the jobs %s and %s", run.ID,
				waiting[0].Environment, d.Environment, waiting[0].Job, d.Job)
		}
	}
	word := record.Approval{
		By:      b.name(),
		Time:    time.Now().UTC(),
		Reject:  decision.Reject,
		Comment: printable(decision.Comment),
	}
	target := printable(fmt.Sprintf("run %s to %s: %s", run.ID, waiting[0].Environment, strings.Join(jobs, ", ")))
	return s.audited(ctx, b, action+" deployment", target, func(tx database.Tx) error {
		e, err := tx.Environments().Get(ctx, run.Project, waiting[0].Environment)
		for _, name := range jobs {
			if err == nil {
				err = addWord(ctx, tx, b, e, api.JobRef{RunRef: decision.RunRef, Job: name}, word)
			}
		}
		return err
	})
}

func addWord(
	ctx context.Context,
	tx database.Tx,
	b *bearer,
	e record.Environment,
	ref api.JobRef,
	word record.Approval,
) error {
	d, err := tx.Deployments().Lock(ctx, ref.Run, ref.Job)
	if err != nil {
		return err
	} else if d.Status != record.Waiting {
		return unable("job %s no longer waits for approval", d.Job)
	}
	// An approver may still change their mind.
	if objection := b.objection(e, d); objection != "" && (!word.Reject || !slices.ContainsFunc(e.Approvers, b.is)) {
		return refuse(connect.CodePermissionDenied, "%s", objection)
	}
	word.As = e.Approvers[slices.IndexFunc(e.Approvers, b.is)]
	d.Approvals = append(d.Approvals, word)
	if word.Reject {
		d.Status = record.Rejected
		d.Why = strings.TrimSuffix(word.By+" has rejected it: "+word.Comment, ": ")
		d.Finished = word.Time
	}
	return tx.Deployments().Update(ctx, d)
}
