package engine

import (
	"context"
	"fmt"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// pushTarget is a tag of a build, as the pipeline has it and as it was parsed.
type pushTarget struct {
	pipeline.Text
	ref images.Ref
}

// push is repeated even when the build was reused.
func (r *run) push(ctx context.Context, j *jobRun, outcome *job.Outcome, emit func(job.Event)) error {
	image := outcome.Result.Image
	if image == nil {
		return nil
	}
	build := buildOf(j.Job)
	say := func(text string) { emit(job.Waiting{Job: j.Name, Reason: text, Slow: true}) }
	var targets []pushTarget
	for _, tag := range build.Tags {
		if outcome.Tag == "" {
			outcome.Tag = tag.Value
		}
		ref, err := images.ParseRef(tag.Value)
		switch {
		case err != nil:
			return err
		case !build.Push && r.Push:
			warning := "not pushed to " + tag.Value + ", as the condition of its push is false"
			outcome.Warnings = append(outcome.Warnings, warning)
		case !build.Push:
		case !r.Push:
			say("not pushing " + tag.Value + " without --push")
		default:
			targets = append(targets, pushTarget{Text: tag, ref: ref})
		}
	}
	// In a home, the job has held its group all along. On a server, its agent has let go of it, or it had none.
	if r.Fleet != nil && j.Concurrency != "" && len(targets) > 0 {
		return r.pushInGroup(ctx, j, outcome, targets, say)
	}
	for _, target := range targets {
		say("pushing " + target.Value)
		if err := r.preparePush(ctx, j, image, target.ref); err != nil {
			return fmt.Errorf("%s: %w", target.Pos, err)
		}
		if err := r.pushTag(ctx, outcome, target); err != nil {
			return err
		}
	}
	return nil
}

// pushInGroup moves all tags while it holds the job's concurrency group, or none if a newer run has had that.
// It uploads the image by its digest first, so that the slow part holds up no other job.
func (r *run) pushInGroup(
	ctx context.Context, j *jobRun, outcome *job.Outcome, targets []pushTarget, say func(string),
) error {
	image := outcome.Result.Image
	for _, target := range targets {
		say("pushing " + target.Value)
		err := r.preparePush(ctx, j, image, target.ref)
		if err == nil {
			err = r.Images.Push(ctx, image, target.ref.At(image))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", target.Pos, err)
		}
	}
	release, newer, err := r.Fleet.HoldGroup(ctx, j.Concurrency, func() {
		say(fmt.Sprintf("waiting for another job of the concurrency group %q", j.Concurrency))
	})
	if err != nil {
		return err
	}
	if newer != "" {
		outcome.OvertakenBy = newer
		reason := cache.Overtaken(newer, j.Concurrency).Why[0]
		for _, target := range targets {
			outcome.Warnings = append(outcome.Warnings, "not pushed to "+target.Value+", as "+reason)
		}
		return nil
	}
	defer release()
	for _, target := range targets {
		if err := r.pushTag(ctx, outcome, target); err != nil {
			return err
		}
	}
	return nil
}

// preparePush brings the image's blobs into the run's store.
func (r *run) preparePush(ctx context.Context, j *jobRun, image *job.Image, ref images.Ref) error {
	if r.Fleet != nil {
		return r.Fleet.PreparePush(ref, image.Blobs)
	}
	return r.Shared.DeliverAll(ctx, j.Name, &job.Result{Image: image})
}

func (r *run) pushTag(ctx context.Context, outcome *job.Outcome, target pushTarget) error {
	if err := r.Images.Push(ctx, outcome.Result.Image, target.ref); err != nil {
		return fmt.Errorf("%s: %w", target.Pos, err)
	}
	outcome.Pushed = append(outcome.Pushed, target.Value)
	return nil
}
