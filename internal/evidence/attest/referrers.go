package attest

import (
	"cmp"
	"context"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/job"
)

// Referrers describes how a bundle is stored in a registry, as an artifact that refers to an image.
var Referrers = images.Attachment{
	ArtifactType: "application/vnd.ingot.evidence.v1",
	FileType:     evidence.MediaType,
	MaxSize:      evidence.MaxBundle,
}

// Attach attaches a run's bundle to each image that the run has pushed. If one registry fails, the other images still
// get the bundle, and the first error is returned.
func Attach(ctx context.Context, outcomes []job.Outcome, bundle evidence.Bundle) error {
	var firstErr error
	attached := map[images.Ref]bool{}
	for _, outcome := range outcomes {
		for _, tag := range outcome.Pushed {
			ref, _ := images.ParseRef(tag)
			ref = ref.At(outcome.Result.Image)
			if attached[ref] || ctx.Err() != nil {
				continue
			}
			attached[ref] = true
			err := Referrers.Attach(ctx, ref, outcome.Result.Image.Root, bundle)
			firstErr = cmp.Or(firstErr, err)
		}
	}
	return firstErr
}
