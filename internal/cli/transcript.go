package cli

import (
	"slices"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// transcript keeps the steps of one job on a server as they are shown. An agent
// that is lost hands in no logs, so this is all that `ingot logs` has of its attempt.
type transcript struct {
	blobs *cas.Store
	names []string
	// lost holds the steps of earlier attempts, and steps those of this one.
	lost, steps []job.StepResult
	// open is the step that is running, if any, and log its output so far.
	open *job.StepResult
	log  *cas.Writer
}

func (t *transcript) note(event job.Event) (err error) {
	switch e := event.(type) {
	case job.StepStarted:
		err = t.endStep(job.Lost)
		t.open = &job.StepResult{Name: t.names[e.Step], Cached: e.Cached}
	case job.Output:
		if t.log == nil {
			t.log, err = t.blobs.Create()
		}
		if err == nil {
			_, err = t.log.Write(e.Data)
		}
	case job.StepEnded:
		err = t.endStep(e.Result.Status)
	}
	return err
}

func (t *transcript) endStep(status job.Status) error {
	step := t.open
	log := t.log
	t.open = nil
	t.log = nil
	if log != nil {
		defer log.Close()
	}
	if step == nil {
		return nil
	} else if step.Status = status; log != nil {
		blob, err := log.Commit("text/plain")
		step.Log = &blob
		if err != nil {
			return err
		}
	}
	t.steps = append(t.steps, *step)
	return nil
}

// loseAttempt comes when the job has been taken from its agent.
func (t *transcript) loseAttempt() error {
	err := t.endStep(job.Lost)
	t.lost = append(t.lost, t.steps...)
	t.steps = nil
	return err
}

// complete adds to an outcome the attempts that it lacks.
func (t *transcript) complete(outcome *job.Outcome) (err error) {
	if outcome.Result.Key == "" {
		err = t.loseAttempt()
	} else {
		err = t.endStep(job.Lost)
	}
	outcome.Earlier = slices.Concat(t.lost, outcome.Earlier)
	return err
}
