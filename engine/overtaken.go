package engine

import (
	"fmt"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// IncompleteError is what Run returns if no job has failed, but a newer run has overtaken a job in its concurrency
// group and has not done that job's work. Such a run counts as cancelled.
type IncompleteError struct {
	Job      string
	NewerRun string
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("job %s gave way to the newer run %s, which has not done its work", e.Job, e.NewerRun)
}

// checkOvertaken returns an error if a newer run has overtaken one of this run's jobs and has not passed that job
// itself. No run has then done the job's work, so this run must not pass. It is called when all jobs have ended.
func (r *run) checkOvertaken() error {
	for _, j := range r.jobs {
		if isFailure(&j.outcome) {
			return nil
		}
	}

	// skippedFor holds, for each job that a newer run has kept from running, the ID of that run.
	skippedFor := map[string]string{}
	for _, j := range r.jobs {
		newer := j.outcome.OvertakenBy
		if newer == "" {
			newer = r.overtakerOfNeeds(j, skippedFor)
		}
		if newer == "" {
			continue
		}
		// This job has run, and was overtaken before it could tag its image. The newer run may have used other tags,
		// so its pass would prove nothing.
		if j.outcome.Status != job.Skipped {
			return r.reportIncomplete(j, newer)
		}

		skippedFor[j.Name] = newer
		passed, err := r.Groups.HasPassed(newer, j.Name)
		if err != nil {
			return err
		}
		if !passed {
			return r.reportIncomplete(j, newer)
		}
	}
	return nil
}

// overtakerOfNeeds returns the newer run that has kept a need of a job from running, if that is the only reason why
// the job was skipped. Otherwise it returns "".
func (r *run) overtakerOfNeeds(j *jobRun, skippedFor map[string]string) string {
	if j.outcome.Status != job.Skipped || j.Skip != "" || j.When != pipeline.WhenPassed {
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

// reportIncomplete warns the user of a job whose work no run has done, and returns the run's error.
func (r *run) reportIncomplete(j *jobRun, newer string) error {
	err := &IncompleteError{Job: j.Name, NewerRun: newer}
	r.emit(job.Notice{Message: err.Error() + "; start a new run if it is still wanted", Warning: true})
	return err
}
