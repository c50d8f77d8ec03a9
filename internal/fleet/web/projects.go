package web

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

const (
	projectsPerPage = 20
	// runsPerCard is how many of a project's latest runs its card lists.
	runsPerCard = 3
	// maxParallelLoads is how many projects of a page are loaded at a time.
	maxParallelLoads = 4
)

// loadProjectPage loads a card for each project on the requested page of the viewer's projects. If more projects
// follow, next names the last project on this page.
func loadProjectPage[Card any](
	req *request,
	loadCard func(context.Context, *api.Client, api.Membership) (Card, error),
) (cards []Card, next string, err error) {
	projects := matchingProjects(req)
	if len(projects) > projectsPerPage {
		projects = projects[:projectsPerPage]
		next = projects[projectsPerPage-1].Project
	}

	cards = make([]Card, len(projects))
	group, ctx := errgroup.WithContext(req.ctx)
	group.SetLimit(maxParallelLoads)
	for i, project := range projects {
		group.Go(func() error {
			var err error
			cards[i], err = loadCard(ctx, req.client, project)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, "", err
	}
	return cards, next, nil
}

// matchingProjects returns the viewer's projects that pass the filters in the address, sorted by name.
func matchingProjects(req *request) []api.Membership {
	only := req.query.Get("project")
	search := strings.ToLower(req.query.Get("q"))
	after := req.query.Get("after")
	var projects []api.Membership
	for _, member := range req.viewer.Projects {
		name := member.Project
		if (only == "" || name == only) && name > after && strings.Contains(strings.ToLower(name), search) {
			projects = append(projects, member)
		}
	}
	slices.SortFunc(projects, func(a, b api.Membership) int { return strings.Compare(a.Project, b.Project) })
	return projects
}

// savings shows how many jobs were cached in the last 30 days, and how much time that has saved.
type savings struct {
	api.JobCounts
	Days []dayBar
}

// The geometry of the chart of savings, in the units of its viewBox in pages/shared/parts.html.
const (
	chartHeight  = 40
	chartStep    = 7
	minBarHeight = 2
)

// dayBar is one day in the chart: a bar for all of its jobs, and over that a bar for the cached jobs.
type dayBar struct {
	api.DayCounts
	X, JobsHeight, CachedHeight int64
}

// loadSavings returns the savings of a project, or of all of the viewer's projects if project is empty.
func loadSavings(ctx context.Context, client *api.Client, project string) (savings, error) {
	statistics, err := api.GetStatistics.Call(ctx, client, api.ProjectRef{Project: project})
	if err != nil {
		return savings{}, err
	}
	var total savings
	mostJobs := int64(1)
	for _, day := range statistics.Days {
		total.Jobs += day.Jobs
		total.Cached += day.Cached
		total.Saved += day.Saved
		mostJobs = max(mostJobs, day.Jobs)
	}
	for i, day := range statistics.Days {
		total.Days = append(total.Days, dayBar{
			DayCounts:    day,
			X:            int64(i) * chartStep,
			JobsHeight:   max(minBarHeight, day.Jobs*chartHeight/mostJobs),
			CachedHeight: day.Cached * chartHeight / mostJobs,
		})
	}
	return total, nil
}

type projectCard struct {
	api.Membership
	Runs    []listedRun
	Savings savings
}

type projectsView struct {
	layout
	Savings  savings
	Projects []projectCard
	// Next is the project after which the next page starts. It is empty on the last page.
	Next string
}

func projectsPage(req *request) error {
	total, err := loadSavings(req.ctx, req.client, "")
	if err != nil {
		return err
	}
	cards, next, err := loadProjectPage(req, loadProjectCard)
	if err != nil {
		return err
	}
	view := projectsView{layout: req.layout("Projects", "projects"), Savings: total, Projects: cards, Next: next}
	view.RefreshSeconds = slowRefresh
	return req.show("projects", view)
}

func loadProjectCard(ctx context.Context, client *api.Client, member api.Membership) (projectCard, error) {
	filter := api.RunFilter{ProjectRef: api.ProjectRef{Project: member.Project}, Limit: runsPerCard}
	runs, err := api.ListRuns.Call(ctx, client, filter)
	if err != nil {
		return projectCard{}, err
	}
	projectSavings, err := loadSavings(ctx, client, member.Project)
	if err != nil {
		return projectCard{}, err
	}
	return projectCard{Membership: member, Runs: listedRuns(runs), Savings: projectSavings}, nil
}
