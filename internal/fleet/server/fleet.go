package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	ctdimages "github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

func (c *coordinator) secretsOf(environment string) map[string]string {
	return c.secrets.Load().of(environment)
}

func resultEntry(namespace cache.Namespace, key job.Key) string {
	return fmt.Sprint("result.v1 ", namespace.ScopeName(), " ", key)
}

// noResult stands for a job whose last execution left none. It keeps a trusted pass from coming back too.
const noResult = "{}"

func (c fleetResults) Lookup(
	_ context.Context,
	spec *job.Spec,
	accept func(*job.Result) bool,
) (_ *job.Result, why string) {
	if step := spec.AlwaysRunning(); step != nil {
		return nil, fmt.Sprintf("step %q always runs: %s", step.Name, step.AlwaysRuns)
	} else if c.Plan.Forced {
		return nil, "it was asked for by its name"
	} else if slices.Contains(c.enqueued, spec.Name) {
		return nil, ""
	}
	key := spec.Key()
	names := slices.Compact([]string{resultEntry(c.namespace(), key), resultEntry(c.namespace().Trusted(), key)})
	entries, err := c.db.Cache().Entries(c.life, c.Run.Project, names...)
	for _, name := range names {
		data := entries[name]
		if c.check(err) != nil || string(data) == noResult {
			break
		}
		result := &job.Result{}
		if json.Unmarshal(data, result) != nil {
			continue
		} else if why = cache.Adapt(spec, result); why != "" {
			continue
		}
		missing, err := c.db.Blobs().Missing(c.life, c.Run.Project, api.DigestsOf(result.Blobs()...))
		if c.check(err) != nil || len(missing) > 0 || c.fetchDescription(result) != nil {
			why = "its result was evicted"
		} else if accept(result) {
			return result, ""
		}
	}
	return nil, why
}

// fetch brings blobs of the project into the run's store.
func (c *coordinator) fetch(digests ...digest.Digest) error {
	for _, d := range digests {
		if c.scratch.Has(d) || c.blobs.link(c.scratch, c.Run.Project, d) {
			continue
		}
		err := c.copyBlob(c.life, c.Run.Project, d, func(content io.Reader, _ int64) error {
			_, err := c.scratch.Receive(d, content)
			return err
		})
		if errors.Is(err, errNoBlob) || c.check(err) != nil {
			return err
		}
	}
	return nil
}

// fetchDescription leaves out a result's logs, archives and layers.
func (c *coordinator) fetchDescription(result *job.Result) error {
	blobs := slices.Clone(result.Evidence)
	if result.Artifacts != nil {
		blobs = append(blobs, result.Artifacts.Listing)
	}
	if result.Image != nil {
		blobs = append(blobs, result.Image.Blobs...)
	}
	return c.fetch(api.DigestsOf(slices.DeleteFunc(blobs,
		func(blob ocispec.Descriptor) bool { return ctdimages.IsLayerType(blob.MediaType) })...)...)
}

// shelve is the reverse of fetch.
func (c *coordinator) shelve(d digest.Digest) error {
	err := c.shelveFrom(c.life, c.scratch, c.Run.Project, d)
	if errors.Is(err, errNoBlob) {
		return err
	}
	return c.check(err)
}

func (s *Server) shelveFrom(ctx context.Context, scratch *cas.Store, project string, d digest.Digest) error {
	content, err := scratch.Reader(d)
	if err != nil {
		return fmt.Errorf("%w %s", errNoBlob, d)
	}
	defer content.Close()
	blob, err := s.blobs.put(ctx, project, d, content)
	if err != nil {
		return err
	}
	return s.db.Blobs().Add(ctx, blob)
}

func (c *coordinator) imported(fullName string) *record.Import {
	for i, imported := range c.Plan.Imports {
		if ref, err := images.ParseRef(imported.Name); err == nil && ref.FullName() == fullName {
			return &c.Plan.Imports[i]
		}
	}
	return nil
}

// Resolve gives a tag one meaning for the whole run, whichever replica asks.
func (c fleetRegistry) Resolve(ctx context.Context, ref images.Ref) (images.Resolution, error) {
	if imported := c.imported(ref.FullName()); imported != nil {
		return images.Resolution{Digest: imported.Root, Imported: true}, nil
	}
	c.pinning.Lock()
	pinned := c.Images[ref.String()]
	c.pinning.Unlock()
	if pinned != "" {
		return images.Resolution{Digest: pinned}, nil
	}
	found, err := c.registries.Resolve(ctx, ref)
	if err != nil {
		return found, c.checkSpace(err)
	}
	c.pinning.Lock()
	defer c.pinning.Unlock()
	if c.Images == nil {
		c.Images = map[string]digest.Digest{}
	}
	c.Images[ref.String()] = found.Digest
	return found, c.check(c.db.Runs().PinImages(c.life, c.charge, c.Images))
}

func isBelow(ref images.Ref, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		rest, found := strings.CutPrefix(ref.FullName(), prefix)
		return found &&
			(strings.HasPrefix(rest, "/") || strings.Contains(prefix, "/") && strings.IndexAny(rest, ":@") == 0)
	})
}

// access keeps a project from reading through the server what is another's.
func (c *coordinator) access(ref images.Ref) (credentials bool, err error) {
	if _, blobs, found := strings.Cut(string(c.blobs.shelf), "://"); found && isBelow(ref, blobs) {
		return false, fault.Mistake(fmt.Errorf("%s is among the server's own blobs", ref), "")
	}
	return c.Run.Scope != string(cache.Fork) && isBelow(ref, slices.Concat(c.project.Pull, c.project.Push)...), nil
}

func (c fleetRegistry) PreparePush(_ context.Context, _ string, image *job.Image, ref images.Ref) error {
	if _, err := c.access(ref); err != nil {
		return err
	} else if !isBelow(ref, c.project.Push...) {
		return fault.Mistake(fmt.Errorf("the project %s may not push to %s", c.Run.Project, ref.FullName()),
			"an admin allows that with `ingot admin project set --push`")
	}
	return c.fetch(api.DigestsOf(image.Blobs...)...)
}

// turn gives a rerun the age of its files, so that it does not deploy over newer ones.
func (c *coordinator) turn() string { return cmp.Or(c.Plan.Origin, c.Run.ID) }

func checkGroup(group string) error { return checkText("a concurrency group", group) }

func (c *coordinator) takeTurn(group string) (newer string, err error) {
	if err := checkGroup(group); err != nil {
		return "", err
	}
	newer, err = c.db.Groups().Enter(c.life, record.QueuedJob{
		Project:    c.Run.Project,
		Scope:      c.Run.Scope,
		Group:      c.groupName(group),
		GroupOrder: c.turn(),
	})
	return newer, c.check(err)
}
