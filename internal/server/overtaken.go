package server

import (
	"errors"
	"maps"

	"github.com/ingot-ci/ingot/internal/database"
)

// HasPassed reports whether a newer run has passed a job in this run's stead.
func (c *coordinator) HasPassed(newer, name string) (bool, error) {
	other, err := c.db.Dossier(c.life, newer)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	if c.check(err) != nil || !continues(&other, &c.Dossier) || !haveSameSettings(&other.Plan, &c.Plan) {
		return false, err
	}
	return c.hasCompleted(newer, name)
}

// haveSameSettings reports whether two runs were asked for the same work. It does not look at which job
// reads a setting, as that may reach a job through the artifacts or the side effects of any before it.
func haveSameSettings(a, b *database.Plan) bool {
	return maps.Equal(a.Definition.Parameters, b.Definition.Parameters) && maps.Equal(a.Vars, b.Vars) &&
		a.Platform == b.Platform && a.Push == b.Push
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
