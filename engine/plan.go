package engine

import (
	"encoding/json"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/pipeline"
)

// Plan is the jobs of one run, and is all that the engine knows of a pipeline. A front end implements it for its
// own file format, with pipeline.Job as a plain description of a job. An implementation is safe for concurrent use.
type Plan interface {
	// Jobs returns the same jobs at each call, each after the jobs that it needs. The engine does not change them.
	//
	// A job whose condition is known to be false has the reason in Skip. A job with a value or a condition that waits
	// for its needs is Deferred. Its name, needs, `when`, number of steps and inputs must be final even so, as the
	// engine schedules the jobs and hashes their files before any job runs.
	Jobs() []*pipeline.Job

	// Resolve returns the final form of a job whose needs have ended, given how each need has ended. The engine skips
	// the job if the returned job has a Skip, and fails it if there are problems. It may call Resolve for a job
	// several times, and also for a job that is not Deferred.
	Resolve(j *pipeline.Job, ended func(need string) pipeline.Ending) (*pipeline.Job, pipeline.Problems)

	// Parameters returns the values that the user has chosen for the run. Two runs of the same files with the same
	// parameters count as the same work, for cache mounts and for concurrency groups.
	Parameters() map[string]string
}

// DefinitionDigest hashes the definition of the named job, and of every job from which it gets artifacts or an image.
// Parameters and vars can affect a job only through those definitions. So two runs with the same digest ask the same
// work of the job, even if their parameters or vars differ.
//
// The digest is empty if one of those jobs is Deferred, or if there is no such job. Each of the jobs must come after
// the jobs that it needs.
func DefinitionDigest(jobs []*pipeline.Job, name string) digest.Digest {
	digester := digest.SHA256.Digester()
	encoder := json.NewEncoder(digester.Hash())
	var hashed []*pipeline.Job
	for _, j := range slices.Backward(jobs) {
		receivesFromJob := func(later *pipeline.Job) bool { return receivesFrom(later, j) }
		if j.Name != name && !slices.ContainsFunc(hashed, receivesFromJob) {
			continue
		}
		if j.Deferred {
			return ""
		}
		if err := encoder.Encode(j); err != nil {
			return ""
		}
		hashed = append(hashed, j)
	}
	if len(hashed) == 0 {
		return ""
	}
	return digester.Digest()
}

// receivesFrom reports whether a job may get the artifacts or the image of another job.
func receivesFrom(j, producer *pipeline.Job) bool {
	return slices.ContainsFunc(j.Needs, func(need pipeline.Need) bool {
		if need.Job != producer.Name {
			return false
		}
		getsArtifacts := need.Artifacts && len(producer.Artifacts) > 0
		return getsArtifacts || inspect.Build(producer) != nil
	})
}
