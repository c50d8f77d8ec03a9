// Package inspect answers questions about a pipeline.Job that several parts of the engine ask. It does no I/O.
//
// This package is not stable: only pipeline and job keep their exported names.
package inspect

import (
	"slices"

	"github.com/ingot-ci/ingot/pipeline"
)

// Build returns the job's image build, or nil if it has none. A job has at most one.
func Build(j *pipeline.Job) *pipeline.Build {
	for i := range j.Steps {
		if j.Steps[i].Build != nil {
			return j.Steps[i].Build
		}
	}
	return nil
}

// Images returns the images of the job's steps that may run, followed by the images of its services.
func Images(j *pipeline.Job) []pipeline.Image {
	var used []pipeline.Image
	for _, step := range j.Steps {
		if !step.Skip && step.Build == nil && !slices.Contains(used, step.Image) {
			used = append(used, step.Image)
		}
	}
	for _, service := range j.Services {
		used = append(used, service.Image)
	}
	return used
}

// UsesImageOf reports whether a step or a service of the job runs in the image that another job builds.
func UsesImageOf(j *pipeline.Job, builder string) bool {
	return slices.ContainsFunc(Images(j), func(used pipeline.Image) bool { return used.Job == builder })
}

// MainStep returns the index of the first step that has no `inputs` of its own, or -1 if every step has.
// The rest of the job's source, the artifacts of its needs and its services all arrive with this step.
func MainStep(j *pipeline.Job) int {
	return slices.IndexFunc(j.Steps, func(step pipeline.Step) bool { return step.Inputs == nil })
}

// ReceivesArtifacts reports whether the job has a step with which the artifacts of its needs can arrive.
func ReceivesArtifacts(j *pipeline.Job) bool {
	return MainStep(j) >= 0
}

// Values returns the texts without their positions.
func Values(texts []pipeline.Text) []string {
	var values []string
	for _, text := range texts {
		values = append(values, text.Value)
	}
	return values
}
