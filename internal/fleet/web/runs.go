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
		{string(api.Running), "Running"},
		{string(api.Waiting), needsApprovalStyle.Label},
		{string(job.Passed), "Passed"},
		{string(job.Failed), "Failed"},
		{string(job.Canceled), "Canceled"},
		{string(job.Lost), "Lost"},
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

// listedRun is a run as a list shows it.
type listedRun struct {
	api.Run
	// AwaitsApproval is true while the run, or one of its deployments, waits for an approval.
	AwaitsApproval bool
}

func listedRuns(list api.RunList) []listedRun {
	var runs []listedRun
	for _, run := range list.Items {
		runs = append(runs, listedRun{Run: run, AwaitsApproval: slices.Contains(list.Waiting, run.ID)})
	}
	return runs
}

type runsView struct {
	layout
	Filter           api.RunFilter
	Statuses, Events []choice
	Savings          savings
	Runs             []listedRun
	// Next is the run before which the next page starts. It is empty on the last page.
	Next string
}

func runsPage(req *request) error {
	filter := api.RunFilter{
		ProjectRef: api.ProjectRef{Project: req.query.Get("project")},
		Status:     job.Status(req.query.Get("status")),
		Ref:        strings.TrimSpace(req.query.Get("ref")),
		Event:      req.query.Get("event"),
		Before:     req.query.Get("before"),
		// Ask for one run more than the page holds, to determine whether there is a next page.
		Limit: runsPerPage + 1,
	}
	runs, err := api.ListRuns.Call(req.ctx, req.client, filter)
	if err != nil {
		return err
	}

	view := runsView{
		layout:   req.layout(cmp.Or(filter.Project, "Runs"), "runs"),
		Filter:   filter,
		Statuses: statusChoices,
		Events:   eventChoices,
		Runs:     listedRuns(runs),
	}
	view.RefreshSeconds = slowRefresh
	if len(view.Runs) > runsPerPage {
		view.Runs = view.Runs[:runsPerPage]
		view.Next = view.Runs[runsPerPage-1].ID
	}
	if filter.Project != "" {
		view.Savings, err = loadSavings(req.ctx, req.client, filter.Project)
		if err != nil {
			return err
		}
	}
	return req.show("runs", view)
}
