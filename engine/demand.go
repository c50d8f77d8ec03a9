package engine

import (
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/pipeline"
)

// DemandOn identifies all that a run's parameters and vars can have changed of one job: its own keys, and
// those of the jobs that hand it files or an image. It is empty if any of those waits for the values of its needs.
// The jobs come from the Plan's Bind, so each follows those that it needs.
func DemandOn(jobs []*pipeline.Job, name string) digest.Digest {
	digester := digest.SHA256.Digester()
	encoder := json.NewEncoder(digester.Hash())
	// takers holds the jobs that have been found to matter.
	var takers []*pipeline.Job
	for _, j := range slices.Backward(jobs) {
		if j.Name != name &&
			!slices.ContainsFunc(takers, func(taker *pipeline.Job) bool { return takesFrom(taker, j) }) {
			continue
		}
		if j.Deferred || encoder.Encode(j) != nil {
			return ""
		}
		takers = append(takers, j)
	}
	if len(takers) == 0 {
		return ""
	}
	return digester.Digest()
}

// takesFrom reports whether a job may get the artifacts or the image of another.
func takesFrom(taker, giver *pipeline.Job) bool {
	return slices.ContainsFunc(taker.Needs, func(need pipeline.Need) bool {
		return need.Job == giver.Name && (need.Artifacts && len(giver.Artifacts) > 0 || buildOf(giver) != nil)
	})
}
