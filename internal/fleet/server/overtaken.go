package server

import (
	"errors"
	"maps"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

// HasPassed reports whether a newer run has passed a job in this run's stead.
func (c fleetGroups) HasPassed(newer, name string) (bool, error) {
	demand := engine.DefinitionDigest(c.jobs, name)
	other, err := c.db.Runs().WithPlan(c.life, newer)
	if errors.Is(err, database.ErrNotFound) {
		return false, nil
	}
	if c.check(err) != nil || !continues(&other, &c.PlannedRun) || !asksTheSame(&other, &c.Plan, name, demand) {
		return false, err
	}
	return c.hasCompleted(newer, name)
}

// asksTheSame reports whether a newer run has an older one's settings, or others that do not reach a job.
func asksTheSame(newer *record.PlannedRun, older *record.Plan, name string, demand digest.Digest) bool {
	plan := &newer.Plan
	if plan.Platform != older.Platform || plan.Push != older.Push {
		return false
	}
	if maps.Equal(plan.Definition.Parameters, older.Definition.Parameters) && maps.Equal(plan.Vars, older.Vars) {
		return true
	}
	found, err := bindAgain(newer)
	return err == nil && demand != "" && engine.DefinitionDigest(found.jobs, name) == demand
}

// continues reports whether a newer run is of a later state of the same work as an older one.
// Another pull request's test says nothing of this one's, and a rollback deploys what came before.
// Whoever repeats a run has asked for the files of that very run.
func continues(newer, older *record.PlannedRun) bool {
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
