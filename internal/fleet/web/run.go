package web

import (
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/web/diagram"
	"github.com/ingot-ci/ingot/job"
)

const (
	// defaultTimelineRows is how many jobs the timeline shows, unless the viewer asks for all.
	defaultTimelineRows = 60
	// maxNotices bounds the notices about failed jobs, and those about delays.
	maxNotices = 5
	// longWait is how long a job has to wait before the page shows why.
	longWait = 5 * time.Second
)

// statusCount counts the jobs that are shown with one status.
type statusCount struct {
	statusStyle
	Count int64
}

// delay counts the jobs that have waited long for one reason.
type delay struct {
	Why   string
	Count int
}

// viewedRun is a run, with the actions that the viewer may take on it.
type viewedRun struct {
	listedRun
	MayAct bool
	// Trouble is set if the run waits because the server lacks room, such as on its disk.
	Trouble string
}

func newViewedRun(state api.RunState, user viewer) viewedRun {
	awaitsApproval := slices.ContainsFunc(state.Jobs, api.JobState.AwaitsApproval)
	return viewedRun{
		listedRun: listedRun{Run: state.Run, AwaitsApproval: awaitsApproval},
		MayAct:    user.MayAct(state.Run.Project),
		Trouble:   state.Trouble,
	}
}

// MayCancel reports whether the viewer can cancel the run.
func (r viewedRun) MayCancel() bool { return r.MayAct && r.Status == api.Running }

// MayRerun reports whether the viewer can repeat the jobs that have not passed.
func (r viewedRun) MayRerun() bool {
	return r.MayAct && r.Status != api.Running && r.Status != job.Passed && len(r.Problems) == 0
}

// MayRun reports whether a job is a manual job that the viewer can start.
func (r viewedRun) MayRun(state api.JobState) bool {
	return r.MayAct && !r.Held && state.Manual && state.Status == job.Skipped
}

type runView struct {
	layout
	Run          viewedRun
	Jobs         []api.JobState
	StatusCounts []statusCount
	// Failed lists the first maxNotices jobs that have failed.
	Failed []api.JobState
	// Waiting lists all jobs that wait for an approval.
	Waiting []api.JobState
	Delays  []delay
	// Saved is the time that reused steps have saved.
	Saved              time.Duration
	CriticalPath       []api.JobState
	CriticalPathLength time.Duration
	Graph              diagram.Graph
	Timeline           diagram.Timeline
}

func runPage(req *request) error {
	run := api.JobRef{RunRef: req.jobRef().RunRef}
	state, err := api.GetJobs.Call(req.ctx, req.client, api.WatchRequest{JobRef: run})
	if err != nil {
		return err
	}
	view := runView{Run: newViewedRun(state, req.viewer), Jobs: state.Jobs}
	title := view.Run.Style().Label + " · " + commitTitle(state.Run.Commit) + " · " + state.Run.Project
	view.layout = req.layout(title, "runs")
	if state.Run.Status == api.Running {
		view.RefreshSeconds = fastRefresh
	}

	for _, jobState := range state.Jobs {
		view.countStatus(jobStyle(jobState))
		view.addNotice(jobState)
		view.Saved += timeSaved(jobState)
	}
	slices.SortFunc(view.StatusCounts, func(a, b statusCount) int { return strings.Compare(a.Label, b.Label) })

	wholeRun := diagram.Interval{From: state.Run.Started, To: orNow(state.Run.Finished)}
	rows := defaultTimelineRows
	if req.query.Has("all") {
		rows = len(state.Jobs)
	}
	view.CriticalPath, view.CriticalPathLength = diagram.CriticalPath(state.Jobs, wholeRun.To)
	view.Graph = diagram.NewGraph(state.Jobs, view.CriticalPath)
	view.Timeline = diagram.NewTimeline(wholeRun, state.Jobs, view.CriticalPath, rows)
	return req.show("run", view)
}

// WholeRun returns a reference to the run and to none of its jobs, as the approval of a fork's run needs it.
func (v runView) WholeRun() api.JobRef { return api.JobRef{RunRef: api.RunRef{Run: v.Run.ID}} }

func (v *runView) countStatus(style statusStyle) {
	for i := range v.StatusCounts {
		if v.StatusCounts[i].statusStyle == style {
			v.StatusCounts[i].Count++
			return
		}
	}
	v.StatusCounts = append(v.StatusCounts, statusCount{statusStyle: style, Count: 1})
}

// addNotice lists a job at the top of the page if it waits for an approval, has failed, or has waited long.
func (v *runView) addNotice(state api.JobState) {
	hasFailed := (state.Status == job.Failed || state.Status == job.Lost) && jobStyle(state) != allowedFailureStyle
	switch {
	case state.AwaitsApproval():
		v.Waiting = append(v.Waiting, state)
	case hasFailed && len(v.Failed) < maxNotices:
		v.Failed = append(v.Failed, state)
	case state.Status == api.Waiting && !v.Run.Held && time.Since(state.Queued) > longWait:
		v.countDelay(state.Why)
	}
}

func (v *runView) countDelay(reason string) {
	for i := range v.Delays {
		if v.Delays[i].Why == reason {
			v.Delays[i].Count++
			return
		}
	}
	if len(v.Delays) < maxNotices {
		v.Delays = append(v.Delays, delay{Why: reason, Count: 1})
	}
}

// timeSaved adds up how long a job's reused steps took when they were executed.
func timeSaved(state api.JobState) time.Duration {
	if state.Outcome == nil {
		return 0
	}
	var total time.Duration
	for _, step := range state.Outcome.Result.Steps {
		if step.Cached {
			total += step.Duration
		}
	}
	return total
}
