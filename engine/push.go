package engine

import (
	"context"
	"fmt"
	"maps"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// addImageOutputs adds the outputs `digest` and `ref` to the result of a job that has built an image. They are not
// stored with the result, because `ref` depends on the job's tags, which are in no key.
func addImageOutputs(j *pipeline.Job, result *job.Result) {
	if result.Image == nil {
		return
	}
	name := jobspec.UnnamedImage
	if tags := inspect.Build(j).Tags; len(tags) > 0 {
		name = tags[0].Value
	}
	ref, _ := images.ParseRef(name) // The plan has checked the tags.

	outputs := map[string]string{}
	maps.Copy(outputs, result.Outputs)
	outputs["digest"] = result.Image.Root.Digest.String()
	outputs["ref"] = ref.At(result.Image).String()
	result.Outputs = outputs
}

// pushTarget is a tag to which a job pushes its image.
type pushTarget struct {
	tag pipeline.Text
	ref images.Ref
	// prepared is true once preparePush has been called.
	prepared bool
}

// blame adds the tag's position in the pipeline to an error.
func (t *pushTarget) blame(err error) error { return fmt.Errorf("%s: %w", t.tag.Pos, err) }

// push pushes the image of a job that has passed, if it has built one, and notes the tags in the outcome. A build that
// was reused is pushed too. If a newer run has overtaken the job, push moves none of the tags.
func (r *run) push(ctx context.Context, j *activeJob, outcome *job.Outcome) error {
	image := outcome.Result.Image
	if image == nil {
		return nil
	}
	targets, err := r.pushTargets(j, outcome)
	if err != nil || len(targets) == 0 {
		return err
	}

	upload := func() error { return r.pushByDigest(ctx, j, image, targets) }
	release, newer, err := j.group.BeforeTagging(ctx, upload)
	if err != nil {
		return err
	}
	if newer != "" {
		outcome.OvertakenBy = newer
		reason := cache.Overtaken(newer, j.Concurrency).Why[0]
		for _, target := range targets {
			outcome.Warnings = append(outcome.Warnings, "not pushed to "+target.tag.Value+", as "+reason)
		}
		return nil
	}
	defer release()

	for _, target := range targets {
		if err := r.preparePush(ctx, j, image, target); err != nil {
			return target.blame(err)
		}
		if err := r.Images.Push(ctx, image, target.ref); err != nil {
			return target.blame(err)
		}
		outcome.Pushed = append(outcome.Pushed, target.tag.Value)
	}
	return nil
}

// pushTargets returns the tags that both the pipeline and the run allow a job to push to. It sets the outcome's Tag,
// and tells the user of each tag that only one of the two allows.
func (r *run) pushTargets(j *activeJob, outcome *job.Outcome) ([]*pushTarget, error) {
	build := inspect.Build(j.Job)
	var targets []*pushTarget
	for _, tag := range build.Tags {
		if outcome.Tag == "" {
			outcome.Tag = tag.Value
		}
		ref, err := images.ParseRef(tag.Value)
		if err != nil {
			return nil, err
		}
		switch {
		case build.Push && r.Push:
			targets = append(targets, &pushTarget{tag: tag, ref: ref})
		case build.Push:
			j.announce("not pushing " + tag.Value + " without --push")
		case r.Push:
			warning := "not pushed to " + tag.Value + ", as the condition of its push is false"
			outcome.Warnings = append(outcome.Warnings, warning)
		}
	}
	return targets, nil
}

// pushByDigest uploads an image to the repository of each target, and moves no tag.
func (r *run) pushByDigest(ctx context.Context, j *activeJob, image *job.Image, targets []*pushTarget) error {
	for _, target := range targets {
		if err := r.preparePush(ctx, j, image, target); err != nil {
			return target.blame(err)
		}
		if err := r.Images.Push(ctx, image, target.ref.At(image)); err != nil {
			return target.blame(err)
		}
	}
	return nil
}

// preparePush announces a push and brings the image into the run's store, once for each target.
func (r *run) preparePush(ctx context.Context, j *activeJob, image *job.Image, target *pushTarget) error {
	if target.prepared {
		return nil
	}
	target.prepared = true
	j.announce("pushing " + target.tag.Value)
	return r.Registry.PreparePush(ctx, j.Name, image, target.ref)
}
