package attest

import (
	"cmp"
	"context"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/job"
)

// Referrers is the form in which a bundle stands beside an image in its registry.
var Referrers = images.Attachment{
	ArtifactType: "application/vnd.ingot.evidence.v1",
	FileType:     evidence.MediaType,
	MaxSize:      evidence.MaxBundle,
}

// Attach sends a run's bundle after each image that the run has pushed.
func Attach(ctx context.Context, outcomes []job.Outcome, b evidence.Bundle) (err error) {
	attached := map[images.Ref]bool{}
	for _, outcome := range outcomes {
		for _, tag := range outcome.Pushed {
			ref, _ := images.ParseRef(tag)
			ref = ref.At(outcome.Result.Image)
			if !attached[ref] && ctx.Err() == nil {
				attached[ref] = true
				err = cmp.Or(err, Referrers.Attach(ctx, ref, outcome.Result.Image.Root, b))
			}
		}
	}
	return err
}
