package database

import "github.com/ingot-ci/ingot/internal/fleet/api"

// Plan is what a run was accepted as.
type Plan struct {
	api.Submission
	// Origin is the run that this one repeats, in the end, if any. That is its place in concurrency groups.
	Origin string `json:"origin,omitempty"`
	// Afresh is true where a job was asked for again by its name. No result and no step may then stand in for it.
	Afresh bool `json:"afresh,omitempty"`
	// Names holds the run's jobs, and Graph the same with their needs.
	Names           []string                     `json:"names"`
	Graph           []api.Node                   `json:"graph"`
	EnvironmentVars map[string]map[string]string `json:"environment_vars,omitempty"`
	// Ref is what the server has fetched it from. It is empty for a working tree.
	Ref string `json:"ref,omitempty"`
	// Cause is what has started it, unless it is of a working tree. Reports is true if a forge is to hear of it.
	Cause   *Cause `json:"cause,omitempty"`
	Reports bool   `json:"reports,omitempty"`
	// Series is the same for the runs of which a newer cancels an older. It is empty for one that none does.
	Series string `json:"series,omitempty"`
}
