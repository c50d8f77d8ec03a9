package coordinator

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/job"
)

// fleetRegistry is the engine.Registry that uses the server's credentials, within the rights of the run's project.
type fleetRegistry struct {
	run   *leasedRun
	blobs *runBlobs
	// project has the prefixes of the images that the run may pull and push with the server's credentials.
	project record.Project
	images  *images.Store

	mu sync.Mutex
	// pinned holds the digest that each tag has for this run.
	pinned map[string]digest.Digest
}

// newFleetRegistry also fetches the manifests and configurations of the images that a client has sent with the run.
func newFleetRegistry(run *leasedRun, store *runBlobs, config home.Config) (*fleetRegistry, error) {
	project, err := run.db.Projects().Get(run.life, run.Run.Project)
	if err != nil {
		return nil, run.abandonOn(err)
	}
	registry := &fleetRegistry{run: run, blobs: store, project: project, pinned: map[string]digest.Digest{}}
	maps.Copy(registry.pinned, run.Images)

	var aliases []images.Alias
	for _, imported := range run.Setup.Imports {
		documents := append([]digest.Digest{imported.Root}, imported.Documents...)
		aliases = append(aliases, images.Alias{Name: imported.Name, Blobs: documents})
	}
	registry.images, err = images.New(images.Options{
		Blobs:   store.scratch,
		Mirrors: config.Mirrors,
		Access:  registry.mayUseCredentials,
		Imports: aliases,
	})
	if err != nil {
		return nil, err
	}

	for _, imported := range run.Setup.Imports {
		if err := store.fetch(imported.Documents...); err != nil {
			return nil, err
		}
	}
	return registry, nil
}

// Resolve gives a tag one meaning for the whole run, whichever replica asks.
func (r *fleetRegistry) Resolve(ctx context.Context, ref images.Ref) (images.Resolution, error) {
	run := r.run
	for _, imported := range run.Setup.Imports {
		name, err := images.ParseRef(imported.Name)
		if err == nil && name.FullName() == ref.FullName() {
			return images.Resolution{Digest: imported.Root, Imported: true}, nil
		}
	}
	r.mu.Lock()
	pinned := r.pinned[ref.String()]
	r.mu.Unlock()
	if pinned != "" {
		return images.Resolution{Digest: pinned}, nil
	}

	resolved, err := r.images.Resolve(ctx, ref)
	if err != nil {
		return resolved, run.abandonIfOutOfSpace(err)
	}
	// The lock is held during the write, so that no older set of pins is stored over a newer one.
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pinned[ref.String()] = resolved.Digest
	return resolved, run.abandonOn(run.db.Runs().PinImages(run.life, run.lease, r.pinned))
}

// PreparePush fetches all blobs of an image, if the project may push to a reference.
func (r *fleetRegistry) PreparePush(_ context.Context, _ string, image *job.Image, ref images.Ref) error {
	if err := r.checkNotServersOwn(ref); err != nil {
		return err
	}
	if !isBelowAny(ref, r.project.Push...) {
		return fault.Mistake(fmt.Errorf("the project %s may not push to %s", r.run.Run.Project, ref.FullName()),
			"an admin allows that with `ingot admin project set --push`")
	}
	return r.blobs.fetch(api.DigestsOf(image.Blobs...)...)
}

// mayUseCredentials reports whether the run may reach an image with the server's credentials. That keeps a project from
// reading another project's images through the server.
func (r *fleetRegistry) mayUseCredentials(ref images.Ref) (bool, error) {
	if err := r.checkNotServersOwn(ref); err != nil {
		return false, err
	}
	if r.run.isFork() {
		return false, nil
	}
	return isBelowAny(ref, r.project.Pull...) || isBelowAny(ref, r.project.Push...), nil
}

// checkNotServersOwn fails for an image in the repository that has the blobs of all projects.
func (r *fleetRegistry) checkNotServersOwn(ref images.Ref) error {
	repository, usesRegistry := r.blobs.store.RegistryRepository()
	if usesRegistry && isBelowAny(ref, repository) {
		return fault.Mistake(fmt.Errorf("%s is among the server's own blobs", ref), "")
	}
	return nil
}

// isBelowAny reports whether an image lies below one of the given prefixes, each of which is HOST or HOST/PATH.
func isBelowAny(ref images.Ref, prefixes ...string) bool {
	for _, prefix := range prefixes {
		rest, hasPrefix := strings.CutPrefix(ref.FullName(), prefix)
		if !hasPrefix {
			continue
		}
		// A prefix with a path may be the image's own repository. After a bare host, a colon would begin a port.
		isOwnRepository := strings.Contains(prefix, "/") && strings.IndexAny(rest, ":@") == 0
		if strings.HasPrefix(rest, "/") || isOwnRepository {
			return true
		}
	}
	return false
}
