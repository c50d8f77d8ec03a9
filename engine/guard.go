package engine

import (
	"context"

	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/job"
)

// takeTurnSafely takes a job's turn and reports its end. A panic loses the job, and is returned as an error.
func (r *run) takeTurnSafely(ctx context.Context, j *jobRun, turn schedule.Turn) (schedule.Ending, error) {
	var ending schedule.Ending
	err := panics.Catch(func() (err error) {
		ending, err = r.takeTurn(ctx, j, turn)
		return err
	})
	if panics.Is(err) {
		j.outcome = job.Outcome{Name: j.Name, Status: job.Lost}
		ending = schedule.Blocked
	}
	reportErr := panics.Catch(func() error {
		r.notePass(j, &j.outcome)
		r.emit(job.Ended{Outcome: r.completed(j)})
		return nil
	})
	if reportErr != nil {
		return schedule.Blocked, reportErr
	}
	return ending, err
}
