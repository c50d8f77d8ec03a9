package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/internal/cache"
	"github.com/ingot-ci/ingot/internal/images"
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
	outputs["digest"], outputs["ref"] = result.Image.Root.Digest.String(), ref.At(result.Image).String()
	result.Outputs = outputs
}

// push is repeated even when the build was reused.
func (r *run) push(ctx context.Context, j *jobRun, outcome *job.Outcome, emit func(job.Event)) error {
	if outcome.Result.Image == nil {
		return nil
	}
	build := buildOf(j.Job)
	say := func(text string) { emit(job.Waiting{Job: j.Name, Reason: text, Slow: true}) }
	for _, tag := range build.Tags {
		outcome.Tag = cmp.Or(outcome.Tag, tag.Value)
		ref, err := images.ParseRef(tag.Value)
		switch {
		case err != nil:
			return err
		case !build.Push && r.Push:
			outcome.Warnings = append(outcome.Warnings, "not pushed to "+tag.Value+", as the condition of its push is false")
		case !build.Push:
		case !r.Push:
			say("not pushing " + tag.Value + " without --push")
		default:
			say("pushing " + tag.Value)
			if newer, err := r.preparePush(ctx, j, outcome.Result.Image, ref); err != nil {
				return fmt.Errorf("%s: %w", tag.Pos, err)
			} else if newer != "" {
				outcome.OvertakenBy = newer
				refusal := cache.Overtaken(newer, j.Concurrency).Why[0]
				outcome.Warnings = append(outcome.Warnings, "not pushed to "+tag.Value+", as "+refusal)
				continue
			}
			if err := r.Images.Push(ctx, outcome.Result.Image, ref); err != nil {
				return fmt.Errorf("%s: %w", tag.Pos, err)
			}
			outcome.Pushed = append(outcome.Pushed, tag.Value)
		}
	}
	return nil
}
