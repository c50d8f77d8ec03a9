package database

import (
	"context"
	"errors"

	"github.com/ingot-ci/ingot/job"
)

// LastExpiredFailure returns the newest run of a push to a ref that has expired without having passed.
// It returns "" if there is none, or if a later one has passed and expired too.
func (tx Tx) LastExpiredFailure(ctx context.Context, project, ref string) (run string, err error) {
	run, err = one(ctx, tx, only[string],
		"SELECT run FROM expired_failures WHERE project = $1 AND ref = $2", project, facet(ref))
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return run, err
}

// noteExpiry keeps what LastExpiredFailure needs of a run that is deleted. Without it, a branch that has rested
// for longer than the retention would forget that some of its changes have never passed.
func (tx Tx) noteExpiry(ctx context.Context, expired *Dossier) error {
	run := expired.Run
	if run.Event != "push" || !run.Commit.Verified || run.Repeats != "" {
		return nil
	}
	ref := facet(expired.Plan.Ref)
	if run.Status != job.Passed {
		return tx.do(ctx, `INSERT INTO expired_failures VALUES ($1, $2, $3)
			ON CONFLICT (project, ref) DO UPDATE SET run = $3 WHERE expired_failures.run < $3`,
			run.Project, ref, run.ID)
	}
	// A run that came out of turn is of older files, so its pass says nothing of the runs before it.
	if expired.Plan.Origin != "" {
		return nil
	}
	return tx.do(ctx, "DELETE FROM expired_failures WHERE project = $1 AND ref = $2 AND run < $3",
		run.Project, ref, run.ID)
}
