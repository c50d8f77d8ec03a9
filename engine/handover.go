package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// artifacts returns what a job hands on, if it has passed.
func (j *jobRun) artifacts() *job.Bundle { return j.outcome.Result.Artifacts }

// producers returns the needs whose artifacts a job gets, each after those
// that it needs itself. The order of jobs in the file plays no part.
func (r *run) producers(j *pipeline.Job) []*jobRun {
	var producers []*jobRun
	for _, need := range j.Needs {
		if producer := r.byName[need.Job]; need.Artifacts && producer.artifacts() != nil && restStep(j) >= 0 {
			producers = append(producers, producer)
		}
	}
	slices.SortFunc(producers,
		func(a, b *jobRun) int { return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.Name, b.Name)) })
	return producers
}

func (r *run) handovers(j *pipeline.Job) []job.Handover {
	var handovers []job.Handover
	for _, producer := range r.producers(j) {
		handovers = append(handovers, job.Handover{Job: producer.Name, Archive: producer.artifacts().Archive.Digest})
	}
	return handovers
}

// findClash looks for two needs that put different files at one path, where
// no later need has the last word by needing them both.
func (r *run) findClash(j *jobRun) (*job.Failure, error) {
	producers := r.producers(j.Job)
	if len(producers) < 2 {
		return nil, nil
	}
	type claim struct {
		producer *jobRun
		entry    archive.Entry
	}
	claims := map[string][]claim{}
	var contested []string
	for _, producer := range producers {
		entries, err := bundle.List(r.Blobs, producer.artifacts())
		if err != nil {
			return nil, err
		}
		upstream := r.upstream(producer)
		for _, entry := range entries {
			standing := slices.DeleteFunc(claims[entry.Path], func(c claim) bool { return upstream[c.producer.Name] })
			if slices.ContainsFunc(standing, func(c claim) bool { return differ(c.entry, entry) }) {
				contested = append(contested, entry.Path)
			}
			// A claim that equals a standing one is kept too: it may outlast it.
			claims[entry.Path] = append(standing, claim{producer, entry})
		}
	}
	for _, path := range contested {
		first := claims[path][0]
		if i := slices.IndexFunc(claims[path], func(c claim) bool { return differ(c.entry, first.entry) }); i >= 0 {
			return &job.Failure{
				Message: fmt.Sprintf("the jobs %s and %s hand on different files at %s", first.producer.Name,
					claims[path][i].producer.Name, path),
				Fix: "give them different paths, make one need the other, or write `{job: NAME, artifacts: false}`",
			}, nil
		}
	}
	return nil, nil
}

func differ(a, b archive.Entry) bool {
	bothFolders := a.Mode.IsDir() && b.Mode.IsDir()
	return !bothFolders && (a.Mode != b.Mode || a.Digest != b.Digest)
}

// upstream returns the jobs that a job needs, directly or not.
func (r *run) upstream(j *jobRun) map[string]bool {
	found := map[string]bool{}
	for pending := []*jobRun{j}; len(pending) > 0; pending = pending[1:] {
		for _, need := range pending[0].Needs {
			if !found[need.Job] {
				found[need.Job] = true
				pending = append(pending, r.byName[need.Job])
			}
		}
	}
	return found
}
