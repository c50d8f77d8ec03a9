package server

import (
	"errors"
	"slices"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/cache"
	"github.com/ingot-ci/ingot/internal/database"
	"github.com/ingot-ci/ingot/internal/engine"
	"github.com/ingot-ci/ingot/job"
)

// HasPassed reports whether a newer run has passed a job in this run's stead.
func (c *coordinator) HasPassed(newer, name string, work cache.Work) (bool, error) {
	other, err := c.db.Dossier(c.life, newer)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	if c.check(err) != nil || !continues(&other, &c.Dossier) || !asksForWork(&other, name, work) {
		return false, err
	}
	// A job frees its group before its run records its end. In this order, the end is found in one place or the other.
	ends, err := c.db.Endings(c.life, newer, func(ended string) bool { return ended == name })
	if c.check(err) != nil {
		return false, err
	}
	courses, err := c.db.Courses(c.life, newer, name)
	if c.check(err) != nil {
		return false, err
	}
	if recorded := courses[name].End; recorded != nil {
		ends = []api.Completion{recorded.Completion}
	}
	return slices.ContainsFunc(ends, func(end api.Completion) bool { return end.Outcome.Status == job.Passed }), nil
}

// asksForWork reports whether a newer run's job of a name stands for the work of an older run.
func asksForWork(newer *database.Dossier, name string, older cache.Work) bool {
	found, err := bindAgain(newer)
	if err != nil {
		return false
	}
	for _, j := range found.jobs {
		if j.Name == name {
			return engine.WorkOf(found.plan, j).StandsFor(older)
		}
	}
	return false
}

// continues reports whether a newer run is of a later state of the same work as an older one.
// Another pull request's test says nothing of this one's, and a rollback deploys what came before.
// Whoever repeats a run has asked for the files of that very run.
func continues(newer, older *database.Dossier) bool {
	if newer.Run.Repeats != "" || older.Run.Repeats != "" {
		return false
	}
	if newer.Run.Scope != older.Run.Scope || newer.Plan.Ref != older.Plan.Ref {
		return false
	}
	isWorkingTree := older.Plan.Ref == ""
	if isWorkingTree {
		return newer.Run.Submitter == older.Run.Submitter && newer.Run.Commit.Branch == older.Run.Commit.Branch
	}
	return true
}
