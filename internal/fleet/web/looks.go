package web

import (
	"cmp"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// look is how a status is shown. Shape names an icon, and a colour in the stylesheet.
type look struct{ Shape, Label string }

var (
	needsApproval  = look{"approval", "Needs approval"}
	cached         = look{"cached", "Cached"}
	allowedFailure = look{"warning", "Failed, which is allowed"}
	looks          = map[job.Status]look{
		job.Passed: {"passed", "Passed"}, job.Failed: {"failed", "Failed"}, job.Skipped: {"skipped", "Skipped"},
		job.Canceled: {"canceled", "Canceled"}, job.Lost: {"warning", "Lost"},
		api.Running: {"running", "Running"}, api.Pending: {"pending", "Pending"}, api.Waiting: {"waiting", "Waiting"},
		api.Refused: {"refused", "Refused"}, api.Rejected: {"refused", "Rejected"},
	}
)

func lookOf(status job.Status) look { return cmp.Or(looks[status], look{"pending", string(status)}) }

func (run listedRun) Look() look {
	if run.Status == api.Running && (run.Approval || run.Held) {
		return needsApproval
	}
	return lookOf(run.Status)
}

func awaitsApproval(j api.JobState) bool {
	return j.Deployment != nil && j.Deployment.Status == api.Waiting
}

func jobLook(j api.JobState) look {
	switch {
	case awaitsApproval(j):
		return needsApproval
	case j.Deployment != nil && (j.Deployment.Status == api.Refused || j.Deployment.Status == api.Rejected):
		return lookOf(j.Deployment.Status)
	case j.Manual && j.Status == job.Skipped:
		return look{"manual", "Manual"}
	case j.Outcome != nil && j.Outcome.Allowed:
		return allowedFailure
	case j.Outcome != nil && j.Outcome.Cached:
		return cached
	}
	return lookOf(j.Status)
}

func partLook(part api.LogPart) look {
	switch {
	case part.Allowed:
		return allowedFailure
	case part.Cached:
		return cached
	}
	return lookOf(part.Status)
}

func deploymentLook(d api.Deployment) look {
	switch d.Status {
	case api.Waiting:
		return needsApproval
	case job.Passed:
		return look{"passed", "Deployed"}
	}
	return lookOf(d.Status)
}
