package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// jobNeeds is the jobspec.Needs of one job. It reads the present outcomes of the jobs before that job.
type jobNeeds struct {
	run *run
	job *pipeline.Job
}

func (r *run) needsOf(j *pipeline.Job) jobspec.Needs { return jobNeeds{run: r, job: j} }

func (n jobNeeds) Artifacts() []job.Handover {
	var handovers []job.Handover
	for _, producer := range n.run.artifactProducers(n.job) {
		handovers = append(handovers, job.Handover{Job: producer.Name, Archive: producer.artifacts().Archive.Digest})
	}
	return handovers
}

func (n jobNeeds) ImageOf(need string) *job.Image { return n.run.byName[need].outcome.Result.Image }

func (n jobNeeds) HasBuilt(ref images.Ref) bool { return n.run.builderOf(n.job, ref) != nil }

// artifacts returns the files that a job hands on, or nil.
func (j *jobRun) artifacts() *job.Bundle { return j.outcome.Result.Artifacts }

// artifactProducers returns the needs whose artifacts a job gets, each after the jobs that it needs itself.
// The order does not depend on the order of the jobs in the pipeline's file, as it is part of the job's key.
func (r *run) artifactProducers(j *pipeline.Job) []*jobRun {
	if !inspect.ReceivesArtifacts(j) {
		return nil
	}
	var producers []*jobRun
	for _, need := range j.Needs {
		producer := r.byName[need.Job]
		if need.Artifacts && producer.artifacts() != nil {
			producers = append(producers, producer)
		}
	}
	slices.SortFunc(producers, func(a, b *jobRun) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.Name, b.Name))
	})
	return producers
}

// upstream returns the names of the jobs that a job needs, directly or through other jobs.
func (r *run) upstream(j *pipeline.Job) map[string]bool {
	found := map[string]bool{}
	pending := []*pipeline.Job{j}
	for len(pending) > 0 {
		next := pending[0]
		pending = pending[1:]
		for _, need := range next.Needs {
			if !found[need.Job] {
				found[need.Job] = true
				pending = append(pending, r.byName[need.Job].Job)
			}
		}
	}
	return found
}

// builderOf returns the job upstream of a job that has passed and has built the image with a reference's digest,
// or nil.
func (r *run) builderOf(j *pipeline.Job, ref images.Ref) *jobRun {
	if ref.Digest() == "" {
		return nil
	}
	upstream := r.upstream(j)
	for _, other := range r.jobs {
		if !upstream[other.Name] || other.outcome.Status != job.Passed {
			continue
		}
		built := other.outcome.Result.Image
		if built != nil && built.Root.Digest == ref.Digest() {
			return other
		}
	}
	return nil
}

// artifactFile is a file or a folder among the artifacts of a job.
type artifactFile struct {
	producer *jobRun
	entry    archive.Entry
}

// differsFrom reports whether it matters which of two files at one path is unpacked last.
func (f artifactFile) differsFrom(other artifactFile) bool {
	if f.entry.Mode.IsDir() && other.entry.Mode.IsDir() {
		return false
	}
	return f.entry.Mode != other.entry.Mode || f.entry.Digest != other.entry.Digest
}

// findArtifactClash returns a failure if two needs of a job hand it different files at one path. A job's file
// replaces the files of the jobs that it needs itself, so those do not clash with it.
func (r *run) findArtifactClash(j *jobRun) (*job.Failure, error) {
	producers := r.artifactProducers(j.Job)
	if len(producers) < 2 {
		return nil, nil
	}

	// filesAt holds for each path the files that no later producer has replaced.
	filesAt := map[string][]artifactFile{}
	// suspects holds each path that has had different files at some point. A later producer may replace them all.
	var suspects []string
	for _, producer := range producers {
		entries, err := bundle.List(r.Blobs, producer.artifacts())
		if err != nil {
			return nil, err
		}
		upstream := r.upstream(producer.Job)
		isReplaced := func(earlier artifactFile) bool { return upstream[earlier.producer.Name] }
		for _, entry := range entries {
			file := artifactFile{producer: producer, entry: entry}
			others := slices.DeleteFunc(filesAt[entry.Path], isReplaced)
			if slices.ContainsFunc(others, file.differsFrom) {
				suspects = append(suspects, entry.Path)
			}
			// A file that equals another is kept too, as a later producer may replace only the other.
			filesAt[entry.Path] = append(others, file)
		}
	}

	for _, path := range suspects {
		files := filesAt[path]
		i := slices.IndexFunc(files, files[0].differsFrom)
		if i < 0 {
			continue
		}
		return &job.Failure{
			Message: fmt.Sprintf("the jobs %s and %s hand on different files at %s",
				files[0].producer.Name, files[i].producer.Name, path),
			Fix: "give them different paths, make one need the other, or write `{job: NAME, artifacts: false}`",
		}, nil
	}
	return nil, nil
}
