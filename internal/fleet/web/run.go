package web

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

const (
	// shownLanes bounds a timeline until all its jobs are asked for.
	shownLanes   = 60
	shownNotices = 5
	// longWait is when a job's wait becomes worth a notice.
	longWait = 5 * time.Second
)

// tally counts the jobs of one look.
type tally struct {
	look
	Count int64
}

// delay counts the jobs that have waited long for one reason.
type delay struct {
	Why   string
	Count int
}

// standing is a run, and what the viewer may do to it.
type standing struct {
	listedRun
	MayAct bool
	// Trouble says what the server has no room for, or is empty.
	Trouble string
}

func (v *visit) standing(state api.RunState) standing {
	run := listedRun{Run: state.Run, Approval: slices.ContainsFunc(state.Jobs, awaitsApproval)}
	return standing{listedRun: run, MayAct: v.viewer.MayAct(state.Run.Project), Trouble: state.Trouble}
}

func (s standing) MayCancel() bool { return s.MayAct && s.Status == api.Running }

func (s standing) MayRerun() bool {
	return s.MayAct && s.Status != api.Running && s.Status != job.Passed && len(s.Problems) == 0
}

// MayRun reports whether a manual job can be asked for.
func (s standing) MayRun(j api.JobState) bool {
	return s.MayAct && !s.Held && j.Manual && j.Status == job.Skipped
}

type runView struct {
	frame
	Run     standing
	Jobs    []api.JobState
	Tallies []tally
	// Failed and Waiting hold the first jobs that have failed, and all that wait for an approval.
	Failed, Waiting []api.JobState
	Delays          []delay
	Saved           time.Duration
	Path            []api.JobState
	PathLength      time.Duration
	Graph           graph
	Timeline        timeline
}

func runPage(v *visit) error {
	state, err := api.GetJobs.Call(v.ctx, v.client, api.WatchRequest{JobRef: api.JobRef{RunRef: v.job().RunRef}})
	if err != nil {
		return err
	}
	view := runView{Run: v.standing(state), Jobs: state.Jobs}
	view.frame = v.frame(view.Run.Look().Label+" · "+title(state.Run.Commit)+" · "+state.Run.Project, "runs")
	if state.Run.Status == api.Running {
		view.Live = briskly
	}
	for _, j := range state.Jobs {
		view.add(j)
	}
	slices.SortFunc(view.Tallies, func(a, b tally) int { return strings.Compare(a.Label, b.Label) })
	whole := stretch{state.Run.Started, cmp.Or(state.Run.Finished, time.Now())}
	lanes := shownLanes
	if v.query.Has("all") {
		lanes = len(state.Jobs)
	}
	view.Path, view.PathLength = criticalPath(state.Jobs, whole.to)
	view.Graph, view.Timeline = layOut(state.Jobs, view.Path), newTimeline(whole, state.Jobs, view.Path, lanes)
	return v.show("run", view)
}

// Hold is what a decision on a fork's run is about.
func (view runView) Hold() api.JobRef { return api.JobRef{RunRef: api.RunRef{Run: view.Run.ID}} }

func (view *runView) add(j api.JobState) {
	looks := jobLook(j)
	if i := slices.IndexFunc(view.Tallies, func(t tally) bool { return t.look == looks }); i >= 0 {
		view.Tallies[i].Count++
	} else {
		view.Tallies = append(view.Tallies, tally{looks, 1})
	}
	switch {
	case awaitsApproval(j):
		view.Waiting = append(view.Waiting, j)
	case (j.Status == job.Failed || j.Status == job.Lost) && looks != allowedFailure && len(view.Failed) < shownNotices:
		view.Failed = append(view.Failed, j)
	case j.Status == api.Waiting && !view.Run.Held && time.Since(j.Queued) > longWait:
		if i := slices.IndexFunc(view.Delays, func(d delay) bool { return d.Why == j.Why }); i >= 0 {
			view.Delays[i].Count++
		} else if len(view.Delays) < shownNotices {
			view.Delays = append(view.Delays, delay{j.Why, 1})
		}
	}
	view.Saved += saved(j)
}

// saved adds up how long a job's reused steps took when they were executed.
func saved(j api.JobState) (total time.Duration) {
	if j.Outcome == nil {
		return 0
	}
	for _, step := range j.Outcome.Result.Steps {
		if step.Cached {
			total += step.Duration
		}
	}
	return total
}
