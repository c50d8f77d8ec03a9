package server

import (
	"fmt"
	"time"

	"github.com/ingot-ci/ingot/job"
)

// pushPollInterval is how often a run looks whether a newer one has pushed its image.
const pushPollInterval = 250 * time.Millisecond

// hasCompleted reports whether a job of a newer run has passed, and has left none of its pushes out.
// The server pushes an image after the agent has ended the job, and that may fail, so it waits for the push.
func (c *coordinator) hasCompleted(newer, name string) (bool, error) {
	for isFirstLook := true; ; isFirstLook = false {
		outcome, isRecorded, err := c.outcomeIn(newer, name)
		if c.check(err) != nil || outcome.Status != job.Passed {
			return false, err
		}
		if isRecorded || outcome.Result.Image == nil {
			return outcome.OvertakenBy == "", nil
		}
		if isFirstLook {
			c.record(job.Notice{Message: fmt.Sprintf("waiting for the newer run %s to complete job %s", newer, name)})
		}
		canceled, err := c.db.Runs().IsCanceled(c.life, c.Run.ID)
		if c.check(err) != nil || canceled {
			return false, err
		}
		select {
		case <-c.life.Done():
			return false, c.life.Err()
		case <-time.After(pushPollInterval):
		}
	}
}

// outcomeIn returns what another run has recorded of a job, or else what its agent has handed in, if anything.
func (c *coordinator) outcomeIn(run, name string) (outcome job.Outcome, isRecorded bool, err error) {
	// A job frees its group before its run records its end. In this order, the end is found in one place or the other.
	handedIn, err := c.db.Queue().Completions(c.life, run, func(ended string) bool { return ended == name })
	if err != nil {
		return outcome, false, err
	}
	courses, err := c.db.Jobs().Progress(c.life, run, name)
	if err != nil {
		return outcome, false, err
	}
	if recorded := courses[name].End; recorded != nil {
		return recorded.Outcome, true, nil
	}
	if len(handedIn) > 0 {
		outcome = handedIn[0].Outcome
	}
	return outcome, false, nil
}
