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
	latestRuns      = 3
)

// eachProject describes a page of the viewer's projects. next is the last of them, if more follow.
func eachProject[T any](
	v *visit,
	describe func(context.Context, api.Membership) (T, error),
) (described []T, next string, err error) {
	only := v.query.Get("project")
	sought := strings.ToLower(v.query.Get("q"))
	after := v.query.Get("after")
	projects := slices.DeleteFunc(slices.Clone(v.viewer.Projects), func(m api.Membership) bool {
		return only != "" && m.Project != only ||
			m.Project <= after || !strings.Contains(strings.ToLower(m.Project), sought)
	})
	slices.SortFunc(projects, func(a, b api.Membership) int { return strings.Compare(a.Project, b.Project) })
	if len(projects) > projectsPerPage {
		projects, next = projects[:projectsPerPage], projects[projectsPerPage-1].Project
	}
	described = make([]T, len(projects))
	group, ctx := errgroup.WithContext(v.ctx)
	group.SetLimit(4)
	for i, project := range projects {
		group.Go(func() (err error) {
			described[i], err = describe(ctx, project)
			return err
		})
	}
	return described, next, group.Wait()
}

// savings is what the cache has done in the last 30 days.
type savings struct {
	api.JobCounts
	Days []dayBar
}

// dayBar is a column of a chart that is chartHeight high: all of a day's jobs, and those that were cached.
type dayBar struct {
	api.DayCounts
	X, All, Hits int64
}

const chartHeight, chartStep = 40, 7

func savingsOf(ctx context.Context, client *api.Client, project string) (s savings, err error) {
	statistics, err := api.GetStatistics.Call(ctx, client, api.ProjectRef{Project: project})
	most := int64(1)
	for _, day := range statistics.Days {
		s.Jobs, s.Cached, s.Saved, most = s.Jobs+day.Jobs, s.Cached+day.Cached, s.Saved+day.Saved, max(most, day.Jobs)
	}
	for i, day := range statistics.Days {
		s.Days = append(s.Days,
			dayBar{day, int64(i) * chartStep, max(2, day.Jobs*chartHeight/most), day.Cached * chartHeight / most})
	}
	return s, err
}

type projectCard struct {
	api.Membership
	Runs    []listedRun
	Savings savings
}

type projectsView struct {
	frame
	Savings  savings
	Projects []projectCard
	Next     string
}

func projectsPage(v *visit) (err error) {
	view := projectsView{frame: v.frame("Projects", "projects")}
	view.Live = leisurely
	view.Savings, err = savingsOf(v.ctx, v.client, "")
	if err != nil {
		return err
	}
	view.Projects, view.Next, err = eachProject(v, func(ctx context.Context, m api.Membership) (projectCard, error) {
		runs, err := api.ListRuns.Call(ctx, v.client, api.RunFilter{
			ProjectRef: api.ProjectRef{Project: m.Project},
			Limit:      latestRuns,
		})
		if err != nil {
			return projectCard{}, err
		}
		card := projectCard{Membership: m, Runs: listed(runs)}
		card.Savings, err = savingsOf(ctx, v.client, m.Project)
		return card, err
	})
	if err != nil {
		return err
	}
	return v.show("projects", view)
}
