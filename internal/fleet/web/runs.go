package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

const runsPerPage = 30

// choice is an option of a filter.
type choice struct{ Value, Label string }

var (
	statusChoices = []choice{
		{string(api.Running), "Running"}, {string(api.Waiting), needsApproval.Label}, {string(job.Passed), "Passed"},
		{string(job.Failed), "Failed"}, {string(job.Canceled), "Canceled"}, {string(job.Lost), "Lost"},
	}
	eventChoices = []choice{
		{"push", "Push"},
		{"pull_request", "Pull request"},
		{"tag", "Tag"},
		{"schedule", "Schedule"},
		{"manual", "Manual"},
		{"local", "Working tree"},
	}
)

// listedRun has Approval while it, or one of its deployments, waits for one.
type listedRun struct {
	api.Run
	Approval bool
}

func listed(list api.RunList) (runs []listedRun) {
	for _, run := range list.Items {
		runs = append(runs, listedRun{run, slices.Contains(list.Waiting, run.ID)})
	}
	return runs
}

type runsView struct {
	frame
	Filter           api.RunFilter
	Statuses, Events []choice
	Savings          savings
	Runs             []listedRun
	Next             string
}

func runsPage(v *visit) error {
	filter := api.RunFilter{
		ProjectRef: api.ProjectRef{Project: v.query.Get("project")},
		Status:     job.Status(v.query.Get("status")),
		Ref:        strings.TrimSpace(v.query.Get("ref")),
		Event:      v.query.Get("event"),
		Before:     v.query.Get("before"),
		Limit:      runsPerPage + 1,
	}
	runs, err := api.ListRuns.Call(v.ctx, v.client, filter)
	if err != nil {
		return err
	}
	view := runsView{
		frame:    v.frame(cmp.Or(filter.Project, "Runs"), "runs"),
		Filter:   filter,
		Statuses: statusChoices,
		Events:   eventChoices,
		Runs:     listed(runs),
	}
	view.Live = leisurely
	if len(view.Runs) > runsPerPage {
		view.Runs, view.Next = view.Runs[:runsPerPage], view.Runs[runsPerPage-1].ID
	}
	if filter.Project != "" {
		view.Savings, err = savingsOf(v.ctx, v.client, filter.Project)
		if err != nil {
			return err
		}
	}
	return v.show("runs", view)
}
