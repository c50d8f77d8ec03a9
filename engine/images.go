package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

// image is one image for one platform, which several jobs may share.
type image struct {
	*images.Image
	platform string

	pulled  sync.Once
	pullErr error
}

// resolveImages gives every job its image. Each tag is looked up once, so all
// jobs agree on it even if it moves during the run.
func (r *run) resolveImages(ctx context.Context) error {
	var refs []images.Ref
	users := map[images.Ref][]*jobRun{}
	for _, j := range r.jobs {
		ref, err := images.ParseRef(j.Image.Value)
		if err != nil {
			return fault.Mistake(fmt.Errorf("%s: %w", j.Image.Pos, err), "")
		}
		if users[ref] == nil {
			refs = append(refs, ref)
		}
		users[ref] = append(users[ref], j)
	}

	const parallelRequests = 8
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	errs, unpinned := make([]error, len(refs)), make([]string, len(refs))
	for i, ref := range refs {
		group.Go(func() error {
			floats, err := r.resolveImage(ctx, ref, users[ref])
			if err != nil {
				errs[i] = fmt.Errorf("%s: %w", users[ref][0].Image.Pos, err)
			} else if floats {
				unpinned[i] = ref.String()
			}
			return nil
		})
	}
	_ = group.Wait()
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	if unpinned = slices.DeleteFunc(unpinned, func(name string) bool { return name == "" }); len(unpinned) > 0 {
		r.emit(job.Notice{Message: "not in the lock: " + strings.Join(unpinned, ", ") + "; run `ingot lock`, so that every machine gets the same image and no run asks the registry"})
	}
	return nil
}

// resolveImage reports whether the reference could mean another image in the next run.
func (r *run) resolveImage(ctx context.Context, ref images.Ref, users []*jobRun) (floats bool, err error) {
	root, locked := r.Lock.Images[ref]
	if !locked {
		found, err := r.Images.Resolve(ctx, ref)
		if err != nil {
			return false, err
		}
		root, floats = found.Digest, !found.Imported && ref.Digest() == ""
	}
	byPlatform := map[string]*image{}
	for _, j := range users {
		platform := cmp.Or(j.Platform, r.Platform, r.Lock.Platform, images.HostPlatform())
		if byPlatform[platform] == nil {
			found, err := r.Images.Image(ctx, ref, root, platform)
			if err != nil {
				return false, err
			}
			byPlatform[platform] = &image{Image: found, platform: platform}
		}
		j.image = byPlatform[platform]
	}
	return floats, nil
}

// pull fetches the image's layers when the first job that has to execute asks.
func (i *image) pull(ctx context.Context, r *run) error {
	i.pulled.Do(func() {
		i.pullErr = r.Images.Pull(ctx, i.Image, func(done, total int64) {
			r.emit(job.Pulling{Image: i.Ref.String(), Done: done, Total: total})
		})
	})
	return i.pullErr
}
