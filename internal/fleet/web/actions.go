package web

import (
	"net/http"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// question asks before something is done that cannot be undone. Its form is posted to the page's own address.
type question struct {
	frame
	Explanation, Verb, Back string
	Commit                  api.Commit
	Deliverables            []api.Deliverable
	// Commented is true where the answer takes a comment.
	Commented bool
}

func confirmRun(v *visit, q question, heading string) error {
	run, err := api.GetRun.Call(v.ctx, v.client, v.job().RunRef)
	if err != nil {
		return err
	} else if err := v.viewer.need(run.Project); err != nil {
		return err
	}
	q.frame = v.frame(heading, "runs")
	q.Commit = run.Commit
	q.Back = api.RunPage(run.ID)
	return v.show("question", q)
}

func confirmCancel(v *visit) error {
	return confirmRun(v, question{
		Verb:        "Cancel the run",
		Explanation: "Its running jobs stop, and the others do not start. A rerun keeps the jobs that have passed.",
	}, "Cancel this run?")
}

func cancel(v *visit) error {
	if _, err := api.Cancel.Call(v.ctx, v.client, v.job().RunRef); err != nil {
		return err
	}
	return v.redirect(api.RunPage(v.job().Run))
}

func confirmReject(v *visit) error {
	if name := v.job().Job; name != "" {
		return confirmRun(v, question{
			Verb:        "Reject",
			Commented:   true,
			Explanation: "The job " + name + " does not run, and your decision is recorded.",
		}, "Reject this deployment?")
	}
	return confirmRun(v, question{
		Verb:        "Reject",
		Commented:   true,
		Explanation: "None of its jobs runs, and your decision is recorded.",
	}, "Reject this run?")
}

func decide(reject bool) handler {
	return func(v *visit) error {
		if _, err := api.Decide.Call(v.ctx, v.client, api.Decision{JobRef: v.job(), Reject: reject, Comment: v.r.PostFormValue("comment")}); err != nil {
			return err
		} else if back := v.back(); !reject && back != "/" {
			return v.redirect(back)
		}
		return v.redirect(api.RunPage(v.job().Run))
	}
}

// rerun also runs a manual job.
func rerun(v *visit) error {
	return v.follow(api.Rerun.Call(v.ctx, v.client, api.RerunRequest{
		RunRef: v.job().RunRef,
		Job:    v.job().Job,
		Nonce:  v.r.PostFormValue("nonce"),
	}))
}

type problemsView struct {
	frame
	Problems []api.Problem
	Back     string
}

// follow goes to a run that has been started, or shows why it was not.
func (v *visit) follow(accepted api.Accepted, err error) error {
	if err != nil {
		return err
	} else if accepted.Run == "" {
		return v.render(http.StatusBadRequest, "problems",
			problemsView{v.frame("The run cannot start", "runs"), accepted.Problems, v.back()})
	}
	return v.redirect(api.RunPage(accepted.Run))
}
