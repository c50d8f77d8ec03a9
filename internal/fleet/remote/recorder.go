package remote

import (
	"slices"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// stepRecorder stores the output of one job's steps as it is shown. An agent that is lost uploads no logs, so the
// recording is all that `ingot logs` has of that agent's attempt.
type stepRecorder struct {
	blobs *cas.Store
	// names holds the names of the job's steps.
	names []string
	// lost holds the steps of earlier attempts, and ended those of the present attempt.
	lost, ended []job.StepResult
	// running is the step that has started and not ended, and log its output so far. Either may be nil.
	running *job.StepResult
	log     *cas.Writer
}

// record takes the start, the output or the end of a step. It ignores other events.
func (r *stepRecorder) record(event job.Event) error {
	switch e := event.(type) {
	case job.StepStarted:
		err := r.endStep(job.Lost)
		r.running = &job.StepResult{Name: r.names[e.Step], Cached: e.Cached}
		return err
	case job.Output:
		return r.write(e.Data)
	case job.StepEnded:
		return r.endStep(e.Result.Status)
	}
	return nil
}

func (r *stepRecorder) write(output []byte) error {
	if r.log == nil {
		log, err := r.blobs.Create()
		if err != nil {
			return err
		}
		r.log = log
	}
	_, err := r.log.Write(output)
	return err
}

// endStep gives the running step, if there is one, its status and its log.
func (r *stepRecorder) endStep(status job.Status) error {
	step := r.running
	log := r.log
	r.running = nil
	r.log = nil
	if log != nil {
		defer log.Close()
	}
	if step == nil {
		return nil
	}

	step.Status = status
	if log != nil {
		blob, err := log.Commit("text/plain")
		if err != nil {
			return err
		}
		step.Log = &blob
	}
	r.ended = append(r.ended, *step)
	return nil
}

// loseAttempt ends the present attempt, because the job has been taken from its agent.
func (r *stepRecorder) loseAttempt() error {
	err := r.endStep(job.Lost)
	r.lost = append(r.lost, r.ended...)
	r.ended = nil
	return err
}

// complete adds the lost attempts to the job's outcome. An outcome without a key has no result, so the last attempt
// was lost too.
func (r *stepRecorder) complete(outcome *job.Outcome) error {
	var err error
	if outcome.Result.Key == "" {
		err = r.loseAttempt()
	} else {
		err = r.endStep(job.Lost)
	}
	outcome.Earlier = slices.Concat(r.lost, outcome.Earlier)
	return err
}
