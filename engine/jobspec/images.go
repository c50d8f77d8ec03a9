package jobspec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/pipeline"
)

// UnnamedImage is the repository of a built image that has no tag. A later job finds such an image in the store by
// its digest, whether it names the image in `image` or in a Dockerfile's FROM.
const UnnamedImage = "localhost/built"

// TagResolver finds the digest that an image's tag stands for. An *images.Store is one.
type TagResolver interface {
	Resolve(ctx context.Context, ref images.Ref) (images.Resolution, error)
}

// ImageSet holds the images of one run. It resolves each tag once, so all jobs agree on a tag even if it moves
// during the run. It is safe for concurrent use, and must not be copied.
type ImageSet struct {
	Store *images.Store
	// Tags resolves the tags that Lock does not pin.
	Tags TagResolver
	Lock *images.Lock
	// Locked refuses a tag that Lock does not pin.
	Locked bool
	// OnResolved is called with the digest of each tag that is used, pinned or not. It may be nil.
	OnResolved func(ref string, root digest.Digest)

	// roots holds the digest of each reference's manifest, or of its index if it has several platforms.
	roots memo[images.Ref, digest.Digest]
	// named holds the images that a repository has served, or that were imported under their names.
	named memo[imageKey, *images.Image]
	// built holds the images that jobs of the run have built. They may not be in any repository.
	built memo[imageKey, *images.Image]
	pulls memo[*images.Image, struct{}]

	mu       sync.Mutex
	unpinned []string
}

type imageKey struct {
	name     string
	platform string
}

// Find returns the image of a step or a service.
func (s *ImageSet) Find(
	ctx context.Context,
	planned pipeline.Image,
	platform string,
	needs Needs,
) (*images.Image, error) {
	if planned.Job != "" {
		return s.findOfJob(ctx, planned, platform, needs)
	}
	image, err := s.FindByName(ctx, planned.Ref, platform, needs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", planned.Pos, err)
	}
	return image, nil
}

// findOfJob returns the image for `image: {job: NAME}`.
func (s *ImageSet) findOfJob(
	ctx context.Context,
	planned pipeline.Image,
	platform string,
	needs Needs,
) (*images.Image, error) {
	built := needs.ImageOf(planned.Job)
	if built == nil {
		return nil, unrunnable(fmt.Sprintf("job %s has built no image to run in", planned.Job), "")
	}

	unnamed, _ := images.ParseRef(UnnamedImage)
	image, err := s.findBuilt(ctx, unnamed.At(built), platform)
	if errors.Is(err, images.ErrPlatform) {
		return nil, unrunnable(fmt.Sprintf("job %s has built no image for %s", planned.Job, platform),
			"add that to its `platforms`, or set `platform:` here")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", planned.Pos, err)
	}
	return image, nil
}

// FindByName returns the image with a reference. The digest of an image that an earlier job has built is accepted
// under any name, because a build's `ref` output names its first tag whether or not the image was pushed there.
func (s *ImageSet) FindByName(ctx context.Context, name, platform string, needs Needs) (*images.Image, error) {
	ref, err := images.ParseRef(name)
	if err != nil {
		return nil, fault.Mistake(err, "")
	}
	if needs.HasBuilt(ref) {
		return s.findBuilt(ctx, ref, platform)
	}
	return s.named.get(imageKey{name, platform}, func() (*images.Image, error) {
		return s.load(ctx, ref, platform)
	})
}

func (s *ImageSet) findBuilt(ctx context.Context, ref images.Ref, platform string) (*images.Image, error) {
	return s.built.get(imageKey{ref.String(), platform}, func() (*images.Image, error) {
		return s.Store.Built(ctx, ref, platform)
	})
}

// load reads the manifest and the configuration of an image that no job of the run has built.
func (s *ImageSet) load(ctx context.Context, ref images.Ref, platform string) (*images.Image, error) {
	root, err := s.roots.get(ref, func() (digest.Digest, error) { return s.resolve(ctx, ref) })
	if err != nil {
		return nil, err
	}
	image, err := s.Store.Image(ctx, ref, root, platform)
	if err != nil {
		return nil, err
	}
	if s.OnResolved != nil && ref.Digest() == "" {
		s.OnResolved(ref.String(), root)
	}
	return image, nil
}

// resolve returns the digest that is in a reference, or else in the lock, or else in the registry.
func (s *ImageSet) resolve(ctx context.Context, ref images.Ref) (digest.Digest, error) {
	if ref.Digest() != "" {
		return ref.Digest(), nil
	}
	if pinned := s.Lock.Images[ref]; pinned != "" {
		return pinned, nil
	}
	if s.Locked {
		return "", fault.Mistake(fmt.Errorf("%s is not in the lock", ref),
			"run `ingot lock` with the same parameters, or name the image by its digest")
	}

	resolution, err := s.Tags.Resolve(ctx, ref)
	if err != nil {
		return "", err
	}
	if !resolution.Imported {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unpinned = append(s.unpinned, ref.String())
	}
	return resolution.Digest, nil
}

// Unpinned returns, sorted, the tags that a registry has resolved. Each could mean another image in the next run.
func (s *ImageSet) Unpinned() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(slices.Values(s.unpinned))
}

// Pull fetches an image's layers into the store. Only the first call for an image does the work and reports
// progress. Other calls wait for the first, and share its error.
func (s *ImageSet) Pull(ctx context.Context, image *images.Image, progress func(done, total int64)) error {
	_, err := s.pulls.get(image, func() (struct{}, error) {
		return struct{}{}, s.Store.Pull(ctx, image, progress)
	})
	return err
}

// memo computes the value of each key once. A slow computation holds up only the callers with the same key.
type memo[K comparable, V any] struct {
	entries sync.Map
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	entry, found := m.entries.Load(key)
	if !found {
		entry, _ = m.entries.LoadOrStore(key, sync.OnceValues(compute))
	}
	return entry.(func() (V, error))()
}
