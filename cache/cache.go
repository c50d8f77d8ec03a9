// Package cache stores the results of jobs and the records of steps under their keys, in a home's store, and decides
// which of them may be reused. It also holds the other state that the runs of one project share in a home: their
// concurrency groups, and the names of their Dockerfiles' cache mounts.
//
// This package is not stable: only pipeline and job keep their exported names.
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

// Cache is the part of a store that belongs to one Namespace. Several processes may use it at once.
type Cache struct {
	namespace Namespace
	store     *cas.Store
	// results maps a job's key to an OCI manifest, whose config is the job.Result. An empty descriptor marks a key
	// that was forgotten.
	results cas.Table[ocispec.Descriptor]
	steps   cas.Table[Step]
	// revocations holds notes, which are never evicted, as a revocation must outlast the records that it voids.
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

// Lookup returns the stored result that a job may reuse, all of whose blobs are in the store. If there is none, it
// gives the reason, which is empty if nothing is stored under the job's key.
func (c *Cache) Lookup(spec *job.Spec) (result *job.Result, reason string) {
	if step := spec.AlwaysRunning(); step != nil {
		return nil, fmt.Sprintf("step %q always runs: %s", step.Name, step.AlwaysRuns)
	}
	result, reason = c.Load(spec.Key())
	if result == nil {
		return nil, reason
	}
	reason = Adapt(spec, result)
	if reason != "" {
		return nil, reason
	}
	return result, ""
}

// Load returns the result that is stored under a key, without checking that a job may still reuse it. If the result
// has lost a blob, Load gives that as the reason for returning nil.
func (c *Cache) Load(key job.Key) (result *job.Result, reason string) {
	const evicted = "its result was evicted"
	root, found := c.results.Get(c.nameOf(key))
	if !found || root.Digest == "" {
		return nil, ""
	}

	manifest, err := readJSON[ocispec.Manifest](c.store, root)
	if err != nil {
		return nil, evicted
	}
	result, err = readJSON[job.Result](c.store, manifest.Config)
	if err != nil || !c.store.Keep(result.Blobs()...) {
		return nil, evicted
	}
	return result, ""
}

// Adapt checks a stored result against the rules that are in no key: a job's `downloads`, and the ages of its steps.
// It returns the reason why the job may not reuse the result, or "". If the job may, Adapt has given the result's
// steps the job's present names, and has marked them as cached.
func Adapt(spec *job.Spec, result *job.Result) (reason string) {
	if result.Key != spec.Key() || len(result.Steps) != len(spec.Steps) {
		return "its result was damaged"
	}
	if outside := spec.Outside(result); outside != nil {
		return "its result cannot be reused, as " + outside.Cause()
	}
	for i, step := range spec.Steps {
		stored := &result.Steps[i]
		if step.Expired(*stored, time.Now()) {
			limit := step.AgeLimit(*stored)
			return fmt.Sprintf("its result expired: step %q last ran more than %s ago", step.Name, limit)
		}
		stored.Name = step.Name
		stored.Cached = stored.Status == job.Passed
	}
	return ""
}

// Reusable reports whether the result of an execution may be stored for reuse. The job must have passed, and none of
// its steps may always run, have failed with `allow-failure`, have been disturbed, or have connected to the outside
// for more than a download. No service may have crashed, as the job might have ended differently with it alive.
func Reusable(spec *job.Spec, outcome *job.Outcome) bool {
	if outcome.Status != job.Passed || spec.AlwaysRunning() != nil || spec.Outside(&outcome.Result) != nil {
		return false
	}
	isDoubtful := func(step job.StepResult) bool { return step.Status == job.Failed || step.Disturbed }
	return !slices.ContainsFunc(outcome.Result.Steps, isDoubtful) && !slices.ContainsFunc(outcome.Services, isDoubtful)
}

// Save stores the result of a job that has passed, if it is Reusable. It writes the record under the job's key last,
// so a reader finds the result whole or not at all.
func (c *Cache) Save(spec *job.Spec, result *job.Result) error {
	if !Reusable(spec, &job.Outcome{Status: job.Passed, Result: *result}) {
		return nil
	}
	config, err := writeJSON(c.store, resultMediaType, result)
	if err != nil {
		return err
	}
	root, err := writeJSON(c.store, ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageManifest,
		ArtifactType: resultMediaType,
		Config:       config,
		Layers:       result.Blobs(),
	})
	if err != nil {
		return err
	}
	return c.results.Set(c.nameOf(result.Key), root)
}

// Forget drops a job's result. A runner calls it before it executes the job again, so that an old pass cannot come
// back after a new failure.
func (c *Cache) Forget(key job.Key) error {
	return c.results.Set(c.nameOf(key), ocispec.Descriptor{})
}

// IsForgotten reports whether a job's last execution in this namespace has left no result.
func (c *Cache) IsForgotten(key job.Key) bool {
	root, found := c.results.Get(c.nameOf(key))
	return found && root.Digest == ""
}

// nameOf returns the name of a key's record in a table.
func (c *Cache) nameOf(key job.Key) string { return c.namespace.Name(string(key)) }

func readJSON[T any](store *cas.Store, blob ocispec.Descriptor) (*T, error) {
	data, err := store.Get(blob.Digest)
	if err != nil {
		return nil, err
	}
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, err
	}
	return value, nil
}

func writeJSON[T any](store *cas.Store, mediaType string, value T) (ocispec.Descriptor, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return store.Put(mediaType, data)
}
