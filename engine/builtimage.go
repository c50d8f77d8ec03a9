package engine

import (
	"context"
	"slices"

	"github.com/ingot-ci/ingot/images"
)

// imageFor returns the image that a job names. The digest of what an earlier job has
// built may stand under any name, as `ref` names the first tag whether or not that was pushed.
func (r *run) imageFor(ctx context.Context, j *jobRun, name, platform string) (*image, error) {
	ref, err := images.ParseRef(name)
	if err == nil && r.builderOf(j, ref) != nil {
		return r.builtImage(ctx, ref, platform)
	}
	return r.imageNamed(ctx, name, platform)
}

// builtImage returns the image with the digest of one of the run's builds.
func (r *run) builtImage(ctx context.Context, ref images.Ref, platform string) (*image, error) {
	return r.images.built.get([2]string{ref.String(), platform}, func() (*image, error) {
		found, err := r.Images.Built(ctx, ref, platform)
		return &image{Image: found}, err
	})
}

// attestedName returns the name that evidence gives to an image which a job has built. That is
// a registry's only if the job has pushed it there, as policies trust images by their names.
func attestedName(builder *jobRun, ref images.Ref) string {
	isPushed := slices.ContainsFunc(builder.outcome.Pushed, func(tag string) bool {
		pushed, err := images.ParseRef(tag)
		return err == nil && pushed.Repository() == ref.Repository()
	})
	if isPushed {
		return ref.FullName()
	}
	return unnamedImage + "@" + ref.Digest().String()
}
