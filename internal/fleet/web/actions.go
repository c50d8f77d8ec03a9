package web

import (
	"net/http"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// confirmView asks the user to confirm an action that cannot be undone. Its form is posted to the page's own address.
type confirmView struct {
	layout
	Explanation string
	// ButtonLabel names the action.
	ButtonLabel string
	// Back is the address that declines the action.
	Back         string
	Commit       api.Commit
	Deliverables []api.Deliverable
	// TakesComment adds a field for a comment to the form.
	TakesComment bool
}

// confirmRunAction shows the confirmation of an action on the run that the address names.
func confirmRunAction(req *request, heading string, view confirmView) error {
	run, err := api.GetRun.Call(req.ctx, req.client, req.jobRef().RunRef)
	if err != nil {
		return err
	}
	if err := req.viewer.requireMember(run.Project); err != nil {
		return err
	}
	view.layout = req.layout(heading, "runs")
	view.Commit = run.Commit
	view.Back = api.RunPage(run.ID)
	return req.show("confirm", view)
}

func confirmCancel(req *request) error {
	return confirmRunAction(req, "Cancel this run?", confirmView{
		ButtonLabel: "Cancel the run",
		Explanation: "Its running jobs stop, and the others do not start. A rerun keeps the jobs that have passed.",
	})
}

func cancel(req *request) error {
	run := req.jobRef().RunRef
	if _, err := api.Cancel.Call(req.ctx, req.client, run); err != nil {
		return err
	}
	return req.redirect(api.RunPage(run.Run))
}

// confirmReject asks before it rejects a deployment or, if the address names no job, a fork's run.
func confirmReject(req *request) error {
	view := confirmView{ButtonLabel: "Reject", TakesComment: true}
	if name := req.jobRef().Job; name != "" {
		view.Explanation = "The job " + name + " does not run, and your decision is recorded."
		return confirmRunAction(req, "Reject this deployment?", view)
	}
	view.Explanation = "None of its jobs runs, and your decision is recorded."
	return confirmRunAction(req, "Reject this run?", view)
}

// approve approves a deployment or a fork's run, and returns to the page that had the button.
func approve(req *request) error {
	decision := api.Decision{JobRef: req.jobRef(), Comment: req.raw.PostFormValue("comment")}
	if _, err := api.Decide.Call(req.ctx, req.client, decision); err != nil {
		return err
	}
	if previous := req.previousPage(); previous != "/" {
		return req.redirect(previous)
	}
	return req.redirect(api.RunPage(decision.Run))
}

// reject rejects a deployment or a fork's run, and goes to the run's page.
func reject(req *request) error {
	decision := api.Decision{JobRef: req.jobRef(), Reject: true, Comment: req.raw.PostFormValue("comment")}
	if _, err := api.Decide.Call(req.ctx, req.client, decision); err != nil {
		return err
	}
	return req.redirect(api.RunPage(decision.Run))
}

// rerun repeats a run. If the address names a manual job, the new run executes that job.
func rerun(req *request) error {
	ref := req.jobRef()
	accepted, err := api.Rerun.Call(req.ctx, req.client, api.RerunRequest{
		RunRef: ref.RunRef,
		Job:    ref.Job,
		Nonce:  req.raw.PostFormValue("nonce"),
	})
	if err != nil {
		return err
	}
	return req.goToNewRun(accepted)
}

// problemsView lists the mistakes in a pipeline that keep a run from starting.
type problemsView struct {
	layout
	Problems []api.Problem
	Back     string
}

// goToNewRun redirects to a run that has just started, or shows why it has not started.
func (req *request) goToNewRun(accepted api.Accepted) error {
	if accepted.Run != "" {
		return req.redirect(api.RunPage(accepted.Run))
	}
	return req.render(http.StatusBadRequest, "problems", problemsView{
		layout:   req.layout("The run cannot start", "runs"),
		Problems: accepted.Problems,
		Back:     req.previousPage(),
	})
}
