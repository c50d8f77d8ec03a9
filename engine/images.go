package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// image is one image for one platform, which several jobs may share.
type image struct {
	*images.Image
	pulled  sync.Once
	pullErr error
}

// memo computes each key's value once, while other keys go ahead.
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

// imageSet holds a run's images. Each tag is looked up once, so all jobs agree
// on it even if it moves during the run.
type imageSet struct {
	roots memo[images.Ref, digest.Digest]
	// byName and built hold the images by their name and platform. Those in built need be in no repository.
	byName, built memo[[2]string, *image]

	mu sync.Mutex
	// floating holds the references that could mean another image in the next run.
	floating []string
}

func (r *run) platformOf(j *pipeline.Job) string {
	return cmp.Or(j.Platform, r.Platform, r.Lock.Platform, images.HostPlatform())
}

// imagesOf returns the images of a job's services, and of its steps that may run.
func imagesOf(j *pipeline.Job) []pipeline.Image {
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

// runsIn reports whether a job uses the image that another builds.
func runsIn(j *pipeline.Job, builder string) bool {
	return slices.ContainsFunc(imagesOf(j), func(used pipeline.Image) bool { return used.Job == builder })
}

// resolveImages asks for all images that are known by now, side by side, so
// that a missing one stops the run before anything has run.
func (r *run) resolveImages(ctx context.Context) error {
	const parallelRequests = 8
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	var errs []*error
	asked := map[[2]string]bool{}
	for _, j := range r.jobs {
		for _, used := range imagesOf(j.Job) {
			if key := [2]string{used.Ref, r.platformOf(j.Job)}; j.Skip == "" && used.Ref != "" && !asked[key] {
				asked[key] = true
				err := new(error)
				errs = append(errs, err)
				group.Go(func() error {
					*err = panics.Catch(func() error {
						_, err := r.imageAt(ctx, j, used, key[1])
						return err
					})
					return nil
				})
			}
		}
	}
	_ = group.Wait()
	for _, err := range errs {
		if *err != nil {
			return *err
		}
	}
	return nil
}

func (r *run) hintAtLock() {
	if floating := r.images.floating; len(floating) > 0 {
		slices.Sort(floating)
		r.notice("not in the lock: " + strings.Join(floating,
			", ") + "; run `ingot lock`, so that every machine gets the same image and no run asks the registry")
	}
}

// imageAt returns the image that a place in a job names.
func (r *run) imageAt(ctx context.Context, j *jobRun, used pipeline.Image, platform string) (found *image, err error) {
	if used.Job == "" {
		found, err = r.imageFor(ctx, j, used.Ref, platform)
	} else {
		built := r.byName[used.Job].outcome.Result.Image
		if built == nil {
			return nil, &unrunnable{job.Failure{Message: fmt.Sprintf("job %s has built no image to run in", used.Job)}}
		}
		unnamed, _ := images.ParseRef(unnamedImage)
		found, err = r.builtImage(ctx, unnamed.At(built), platform)
	}
	if used.Job != "" && errors.Is(err, images.ErrPlatform) {
		return nil, &unrunnable{
			job.Failure{
				Message: fmt.Sprintf("job %s has built no image for %s", used.Job, platform),
				Fix:     "add that to its `platforms`, or set `platform:` here",
			},
		}
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", used.Pos, err)
	}
	return found, nil
}

// imageNamed returns an image that its repository has served, or that was imported under its name.
func (r *run) imageNamed(ctx context.Context, name, platform string) (*image, error) {
	return r.images.byName.get([2]string{name, platform}, func() (*image, error) {
		ref, err := images.ParseRef(name)
		if err != nil {
			return nil, fault.Mistake(err, "")
		}
		root, err := r.images.roots.get(ref, func() (digest.Digest, error) { return r.rootOf(ctx, ref) })
		if err != nil {
			return nil, err
		}
		found, err := r.Images.Image(ctx, ref, root, platform)
		if err == nil && r.Attestor != nil && ref.Digest() == "" {
			r.Attestor.Resolved(ref.String(), root)
		}
		return &image{Image: found}, err
	})
}

func (r *run) rootOf(ctx context.Context, ref images.Ref) (digest.Digest, error) {
	if root := cmp.Or(ref.Digest(), r.Lock.Images[ref]); root != "" {
		return root, nil
	}
	if r.Locked {
		return "", fault.Mistake(fmt.Errorf("%s is not in the lock", ref),
			"run `ingot lock` with the same parameters, or name the image by its digest")
	}
	resolve := r.Images.Resolve
	if r.Fleet != nil {
		resolve = r.Fleet.Resolve
	}
	found, err := resolve(ctx, ref)
	if err == nil && !found.Imported {
		r.images.mu.Lock()
		defer r.images.mu.Unlock()
		r.images.floating = append(r.images.floating, ref.String())
	}
	return found.Digest, err
}

// pull fetches the image's layers when the first job that has to execute asks.
func (i *image) pull(r *run) error {
	i.pulled.Do(func() {
		i.pullErr = r.Images.Pull(r.life, i.Image, func(done, total int64) {
			r.emit(job.Pulling{Image: i.Ref.String(), Done: done, Total: total})
		})
	})
	return i.pullErr
}
