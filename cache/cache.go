// Package cache finds the results of jobs and steps by their keys.
package cache

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

const resultMediaType = "application/vnd.ingot.result.v1+json"

// Cache is the results in one Namespace.
type Cache struct {
	namespace Namespace
	store     *cas.Store
	results   cas.Table[ocispec.Descriptor]
	steps     cas.Table[Step]
	// revocations outlast the records that they void.
	revocations cas.Table[string]
	writers     cas.Table[digest.Digest]
}

// New returns the cache of a namespace.
func New(store *cas.Store, namespace Namespace) *Cache {
	return &Cache{
		namespace:   namespace,
		store:       store,
		results:     cas.NewTable[ocispec.Descriptor](store, "result.v1"),
		steps:       cas.NewTable[Step](store, "step.v1"),
		revocations: cas.NewNotes[string](store, "revoked.v1"),
		writers:     cas.NewNotes[digest.Digest](store, "writer.v1"),
	}
}

// Namespace returns the cache's namespace.
func (c *Cache) Namespace() Namespace { return c.namespace }

// Lookup returns the result that can stand in for a job, with all its blobs in
// the store. Without one, it says why, unless nothing is stored under the key.
func (c *Cache) Lookup(spec *job.Spec) (result *job.Result, why string) {
	if step := spec.AlwaysRunning(); step != nil {
		return nil, fmt.Sprintf("step %q always runs: %s", step.Name, step.AlwaysRuns)
	}
	result, why = c.Load(spec.Key())
	if result == nil {
		return nil, why
	}
	why = Adapt(spec, result)
	if why != "" {
		return nil, why
	}
	return result, ""
}

// Load returns the result under a key, whether or not a job may still reuse it.
func (c *Cache) Load(key job.Key) (result *job.Result, why string) {
	root, found := c.results.Get(c.namespace.Name(string(key)))
	if !found || root.Digest == "" {
		return nil, ""
	}
	var manifest ocispec.Manifest
	result = &job.Result{}
	if !read(c.store, root, &manifest) || !read(c.store, manifest.Config, result) || !c.store.Keep(result.Blobs()...) {
		return nil, "its result was evicted"
	}
	return result, ""
}

// Adapt makes a stored result that of a job, or says why it cannot be.
func Adapt(spec *job.Spec, result *job.Result) (why string) {
	if result.Key != spec.Key() || len(result.Steps) != len(spec.Steps) {
		return "its result was damaged"
	}
	if outside := spec.Outside(result); outside != nil {
		return "its result cannot be reused, as " + outside.Cause()
	}
	for i, step := range spec.Steps {
		if step.Expired(result.Steps[i], time.Now()) {
			return fmt.Sprintf("its result expired: step %q last ran more than %s ago", step.Name,
				step.AgeLimit(result.Steps[i]))
		}
		result.Steps[i].Name = step.Name
		result.Steps[i].Cached = result.Steps[i].Status == job.Passed
	}
	return ""
}

func read[T any](store *cas.Store, blob ocispec.Descriptor, into *T) bool {
	data, err := store.Get(blob.Digest)
	return err == nil && json.Unmarshal(data, into) == nil
}

func write[T any](store *cas.Store, mediaType string, value T) (ocispec.Descriptor, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return store.Put(mediaType, data)
}

// Reusable is true for a job that passed, unless one of its steps always runs, was allowed to fail, was
// disturbed, or connected to the outside for more than a download. It is false too if a service crashed:
// with that alive, the job might have ended otherwise.
func Reusable(spec *job.Spec, outcome *job.Outcome) bool {
	isDoubtful := func(step job.StepResult) bool { return step.Status == job.Failed || step.Disturbed }
	return outcome.Status == job.Passed && spec.AlwaysRunning() == nil && spec.Outside(&outcome.Result) == nil &&
		!slices.ContainsFunc(slices.Concat(outcome.Result.Steps, outcome.Services), isDoubtful)
}

// Save stores the result of a job that passed, if it is Reusable. The name is
// written last, so a result is found whole or not at all.
func (c *Cache) Save(spec *job.Spec, result *job.Result) error {
	if !Reusable(spec, &job.Outcome{Status: job.Passed, Result: *result}) {
		return nil
	}
	config, err := write(c.store, resultMediaType, result)
	if err != nil {
		return err
	}
	root, err := write(c.store, ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageManifest,
		ArtifactType: resultMediaType,
		Config:       config,
		Layers:       result.Blobs(),
	})
	if err != nil {
		return err
	}
	return c.results.Set(c.namespace.Name(string(result.Key)), root)
}

// Forget drops a job's result before the job is executed again, so that an
// old pass cannot come back after a new failure.
func (c *Cache) Forget(key job.Key) error {
	return c.results.Set(c.namespace.Name(string(key)), ocispec.Descriptor{})
}

// IsForgotten reports whether a job's last execution here left no result.
func (c *Cache) IsForgotten(key job.Key) bool {
	root, found := c.results.Get(c.namespace.Name(string(key)))
	return found && root.Digest == ""
}
