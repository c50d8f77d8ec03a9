package web

import (
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// statusStyle describes how a status is shown.
type statusStyle struct {
	// Icon names a symbol in pages/shared/icons.html, and the class that gives it a colour in the stylesheet.
	Icon  string
	Label string
}

var (
	needsApprovalStyle  = statusStyle{"approval", "Needs approval"}
	cachedStyle         = statusStyle{"cached", "Cached"}
	allowedFailureStyle = statusStyle{"warning", "Failed, which is allowed"}

	statusStyles = map[job.Status]statusStyle{
		job.Passed:   {"passed", "Passed"},
		job.Failed:   {"failed", "Failed"},
		job.Skipped:  {"skipped", "Skipped"},
		job.Canceled: {"canceled", "Canceled"},
		job.Lost:     {"warning", "Lost"},
		api.Running:  {"running", "Running"},
		api.Pending:  {"pending", "Pending"},
		api.Waiting:  {"waiting", "Waiting"},
		api.Refused:  {"refused", "Refused"},
		api.Rejected: {"refused", "Rejected"},
	}
)

// styleOf returns the style of a status. An unknown status is shown by its own name.
func styleOf(status job.Status) statusStyle {
	if style, known := statusStyles[status]; known {
		return style
	}
	return statusStyle{"pending", string(status)}
}

// Style returns how the run's status is shown.
func (r listedRun) Style() statusStyle {
	if r.Status == api.Running && (r.AwaitsApproval || r.Held) {
		return needsApprovalStyle
	}
	return styleOf(r.Status)
}

func jobStyle(state api.JobState) statusStyle {
	deployment := state.Deployment
	switch {
	case state.AwaitsApproval():
		return needsApprovalStyle
	case deployment != nil && (deployment.Status == api.Refused || deployment.Status == api.Rejected):
		return styleOf(deployment.Status)
	case state.Manual && state.Status == job.Skipped:
		return statusStyle{"manual", "Manual"}
	case state.Outcome != nil && state.Outcome.Allowed:
		return allowedFailureStyle
	case state.Outcome != nil && state.Outcome.Cached:
		return cachedStyle
	default:
		return styleOf(state.Status)
	}
}

func logPartStyle(part api.LogPart) statusStyle {
	switch {
	case part.Allowed:
		return allowedFailureStyle
	case part.Cached:
		return cachedStyle
	default:
		return styleOf(part.Status)
	}
}

func deploymentStyle(deployment api.Deployment) statusStyle {
	switch deployment.Status {
	case api.Waiting:
		return needsApprovalStyle
	case job.Passed:
		return statusStyle{"passed", "Deployed"}
	default:
		return styleOf(deployment.Status)
	}
}

func agentStyle(agent api.AgentState) statusStyle {
	switch {
	case !agent.Online:
		return statusStyle{"skipped", "Offline"}
	case agent.Why != "":
		return statusStyle{"warning", "Takes no work"}
	case agent.Busy > 0:
		return statusStyle{"running", "Busy"}
	default:
		return statusStyle{"passed", "Idle"}
	}
}
