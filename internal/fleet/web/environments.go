package web

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// deploymentsPerPage is the API's.
const deploymentsPerPage = 50

type environmentsCard struct {
	Project      string
	Environments []api.EnvironmentState
	Waiting      []api.Deployment
}

type environmentsView struct {
	frame
	Projects []environmentsCard
	Next     string
}

func environmentsPage(v *visit) (err error) {
	view := environmentsView{frame: v.frame("Environments", "environments")}
	view.Live = leisurely
	view.Projects, view.Next, err = eachProject(v,
		func(ctx context.Context, m api.Membership) (environmentsCard, error) {
			project := api.ProjectRef{Project: m.Project}
			targets, err := api.ListEnvironments.Call(ctx, v.client, project)
			if err != nil || len(targets.Items) == 0 {
				return environmentsCard{}, err
			}
			latest, err := api.ListDeployments.Call(ctx, v.client, api.DeploymentFilter{
				EnvironmentRef: api.EnvironmentRef{ProjectRef: project},
			})
			return environmentsCard{
				m.Project, targets.Items,
				slices.DeleteFunc(latest.Items, func(d api.Deployment) bool { return d.Status != api.Waiting }),
			}, err
		})
	if err != nil {
		return err
	}
	view.Projects = slices.DeleteFunc(view.Projects, func(card environmentsCard) bool { return card.Project == "" })
	return v.show("environments", view)
}

type environmentView struct {
	frame
	api.EnvironmentState
	MayAct bool
	// Sources holds the other environments that have something else in them.
	Sources []api.EnvironmentState
	History []api.Deployment
	Next    string
}

func (v *visit) environment() api.EnvironmentRef {
	return api.EnvironmentRef{
		ProjectRef:  api.ProjectRef{Project: v.query.Get("project")},
		Environment: v.query.Get("name"),
	}
}

// IsCurrent reports whether a deployment is among the latest.
func (view environmentView) IsCurrent(d api.Deployment) bool {
	return slices.ContainsFunc(view.Current, func(current api.Deployment) bool { return current.Release == d.Release })
}

// MayRestore reports whether the viewer can put a deployment back.
func (view environmentView) MayRestore(d api.Deployment) bool {
	return view.MayAct && d.Status == job.Passed && !view.IsCurrent(d)
}

func (view environmentView) has(d api.Deployment) bool {
	return slices.ContainsFunc(view.Current, func(current api.Deployment) bool {
		return current.Commit.SHA == d.Commit.SHA && slices.Equal(current.Deliverables, d.Deliverables)
	})
}

func environmentPage(v *visit) error {
	ref := v.environment()
	targets, err := api.ListEnvironments.Call(v.ctx, v.client, ref.ProjectRef)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(targets.Items, func(e api.EnvironmentState) bool { return e.Name == ref.Environment })
	if i < 0 {
		return refuse(connect.CodeNotFound, "the project has no environment of this name")
	}
	filter := api.DeploymentFilter{
		EnvironmentRef: ref,
		Before:         v.query.Get("before"),
		Digest:         digest.Digest(strings.TrimSpace(v.query.Get("digest"))),
	}
	history, err := api.ListDeployments.Call(v.ctx, v.client, filter)
	if err != nil {
		return err
	}
	view := environmentView{
		frame:            v.frame(ref.Environment+" · "+ref.Project, "environments"),
		EnvironmentState: targets.Items[i],
		History:          history.Items,
	}
	view.Live, view.MayAct = leisurely, v.viewer.MayAct(view.Project)
	if len(view.History) == deploymentsPerPage {
		view.Next = view.History[deploymentsPerPage-1].ID
	}
	view.Sources = slices.DeleteFunc(targets.Items,
		func(e api.EnvironmentState) bool { return len(e.Current) == 0 || view.has(e.Current[0]) })
	return v.show("environment", view)
}

// confirmDeploy always names a run, so that what is deployed is what was shown, whatever has happened since.
func confirmDeploy(v *visit) error {
	ref := v.environment()
	from := v.query.Get("from")
	state, err := api.GetJobs.Call(v.ctx, v.client, api.WatchRequest{
		JobRef: api.JobRef{RunRef: api.RunRef{Run: v.query.Get("run")}},
	})
	if err != nil {
		return err
	} else if err := v.viewer.need(state.Run.Project); err != nil {
		return err
	}
	q := question{
		frame: v.frame("Roll back "+ref.Environment+"?", "environments"), Verb: "Roll back", Commit: state.Run.Commit,
		Back:        link("/environment", "project", ref.Project, "name", ref.Environment),
		Explanation: "Its deployment runs again with what was built then. Nothing is built, and the environment's rules apply.",
	}
	if from != "" {
		q.Title = "Promote " + from + " to " + ref.Environment + "?"
		q.Verb = "Promote"
		q.Explanation = "What is in " +
			from + " is deployed as it is. Nothing is built, and the environment's rules apply."
	}
	deployed := slices.DeleteFunc(state.Jobs, func(j api.JobState) bool {
		return j.Deployment == nil ||
			j.Deployment.Status != job.Passed || j.Deployment.Environment != cmp.Or(from, ref.Environment)
	})
	// Anyone can write such a link, and the question must be true.
	if len(deployed) == 0 || state.Run.Project != ref.Project {
		return refuse(connect.CodeFailedPrecondition,
			"that run has not been deployed there; choose one on the environment's page")
	}
	for _, j := range deployed {
		q.Deliverables = append(q.Deliverables, j.Deployment.Deliverables...)
	}
	return v.show("question", q)
}

func deploy(v *visit) error {
	return v.follow(api.Deploy.Call(v.ctx, v.client, api.DeployRequest{
		EnvironmentRef: v.environment(),
		Run:            v.query.Get("run"),
		Nonce:          v.r.PostFormValue("nonce"),
	}))
}
