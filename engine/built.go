package engine

import (
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func buildOf(j *pipeline.Job) *pipeline.Build {
	if i := slices.IndexFunc(j.Steps, func(s pipeline.Step) bool { return s.Build != nil }); i >= 0 {
		return j.Steps[i].Build
	}
	return nil
}

// unnamedImage is the repository in the `ref` of a build without tags. A later
// job's image or FROM finds it in the store, by its digest.
const unnamedImage = "localhost/built"

// addImageOutputs is apart from the stored result, as tags are in no key.
func addImageOutputs(j *pipeline.Job, result *job.Result) {
	if result.Image == nil {
		return
	}
	name := unnamedImage
	if tags := buildOf(j).Tags; len(tags) > 0 {
		name = tags[0].Value
	}
	// The pipeline has checked the tags.
	ref, _ := images.ParseRef(name)
	outputs := map[string]string{}
	maps.Copy(outputs, result.Outputs)
	outputs["digest"] = result.Image.Root.Digest.String()
	outputs["ref"] = ref.At(result.Image).String()
	result.Outputs = outputs
}
