package engine

import (
	"fmt"
	"slices"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/job"
)

// IncompleteError is what Run returns when no job has failed, but one gave way to a newer run
// that has not done its work. Such a run counts as cancelled.
type IncompleteError struct {
	Job, NewerRun string
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("job %s gave way to the newer run %s, which has not done its work", e.Job, e.NewerRun)
}

// arrival returns the place of the run in the concurrency groups of a home.
func (r *run) arrival() cache.Arrival {
	if r.Session == nil {
		return r.Arrival
	}
	// A job of a Session belongs to the latest run.
	r.Session.mu.Lock()
	defer r.Session.mu.Unlock()
	return r.Session.latest
}

// notePass leaves word for the older runs of a home that gave way to this one. A server has its own records.
func (r *run) notePass(j *jobRun, outcome *job.Outcome) {
	if r.Fleet != nil || r.Shell != "" || r.Rebuild != nil || outcome.Status != job.Passed || !r.hasGroups {
		return
	}
	for _, work := range r.worksOf(j.Name) {
		r.cache.NotePass(r.arrival().Run, work, j.Name)
	}
}

// hasPassed reports whether a newer run has passed a job in this run's stead.
func (r *run) hasPassed(newer, name string) (bool, error) {
	if r.Fleet != nil {
		return r.Fleet.HasPassed(newer, name, DemandOn(r.Jobs, name))
	}
	isDone := func(work cache.Work) bool { return r.cache.HasPassed(newer, work, name) }
	return slices.ContainsFunc(r.worksOf(name), isDone), nil
}

// worksOf returns the ways in which another run can ask the same of a job: with the same
// parameters and vars, whatever a commit has changed, or with others that do not reach the job.
func (r *run) worksOf(name string) []cache.Work {
	common := cache.Work{Folder: r.Source.Root(), Platform: r.Platform, Push: r.Push}
	bySettings := common
	byDemand := common
	bySettings.Parameters = r.Plan.Parameters()
	bySettings.Vars = r.Vars
	byDemand.Demand = DemandOn(r.Jobs, name)
	if byDemand.Demand == "" {
		return []cache.Work{bySettings}
	}
	return []cache.Work{bySettings, byDemand}
}

// checkOvertaken keeps a run from passing while work that it gave way for has been done by no one.
func (r *run) checkOvertaken() error {
	hasFailed := func(j *jobRun) bool { return j.outcome.Status == job.Failed && !j.outcome.Allowed }
	if slices.ContainsFunc(r.jobs, hasFailed) {
		return nil
	}
	// skippedFor holds the newer run for each job that it has kept from running. A job comes after its needs.
	skippedFor := map[string]string{}
	for _, j := range r.jobs {
		newer := j.outcome.OvertakenBy
		if newer == "" {
			newer = r.overtakerOfNeeds(j, skippedFor)
		}
		if newer == "" {
			continue
		}
		// A job that has passed gave way only with the tags of its image, and the newer run's may be others.
		if j.outcome.Status != job.Skipped {
			return r.incomplete(j, newer)
		}
		skippedFor[j.Name] = newer
		passed, err := r.hasPassed(newer, j.Name)
		if err != nil {
			return err
		}
		if !passed {
			return r.incomplete(j, newer)
		}
	}
	return nil
}

// overtakerOfNeeds returns the newer run but for which a job would have had its turn, or "".
func (r *run) overtakerOfNeeds(j *jobRun, skippedFor map[string]string) string {
	if j.outcome.Status != job.Skipped || j.Skip != "" || job.When(j.When) != job.WhenPassed {
		return ""
	}
	newer := ""
	for _, need := range j.Needs {
		if skippedFor[need.Job] != "" {
			newer = skippedFor[need.Job]
		} else if r.byName[need.Job].outcome.Status == job.Skipped && !need.Optional {
			return ""
		}
	}
	return newer
}

func (r *run) incomplete(j *jobRun, newer string) error {
	err := &IncompleteError{Job: j.Name, NewerRun: newer}
	r.emit(job.Notice{Message: err.Error() + "; start a new run if it is still wanted", Warning: true})
	return err
}
