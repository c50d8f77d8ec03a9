package revision

import (
	"context"
	"errors"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
)

// History is the git history of a checkout on this machine, for jobs with `git: true`.
type History struct {
	*gitrepo.History
	uncommitted []string
	inSubfolder bool
}

// Uncommitted returns the paths at which the working tree differs from its commit.
func (h *History) Uncommitted() []string { return h.uncommitted }

// InSubfolder reports whether the project lies below the top of its checkout.
func (h *History) InSubfolder() bool { return h.inSubfolder }

// History returns the history that leads to the revision.
func (r *Revision) History(ctx context.Context) (*History, error) {
	state, err := r.state()
	if err != nil {
		return nil, err
	}
	if state.Commit == "" {
		return nil, fault.Mistake(errors.New("the project is not in git, or has no commit yet"), "")
	}

	repo := r.repo()
	commits, err := repo.History(ctx, state.Commit, state.Branch)
	if err != nil {
		return nil, err
	}
	if state.Tag != "" {
		if err := repo.AddTag(ctx, commits, state.Tag); err != nil {
			return nil, err
		}
	}

	_, folder := repo.Top()
	history := &History{History: commits, inSubfolder: folder != ""}
	if r.Commit == "" {
		history.uncommitted, err = repo.Uncommitted(ctx)
		if err != nil {
			return nil, err
		}
	}
	return history, nil
}
