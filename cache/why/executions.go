// Package why explains to the user why a job has to execute. It remembers the latest executions of each job, and
// compares a job that has no stored result with the most similar of them.
//
// This package is not stable: only pipeline and job keep their exported names.
package why

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// maxExecutions is how many executions of each job are remembered.
const maxExecutions = 8

// Description is a job's Spec, together with the names that its key leaves out and that an explanation needs.
type Description struct {
	Spec *job.Spec `json:"spec"`
	// Steps holds the names of the steps.
	Steps []string `json:"steps"`
	// Images holds the reference from which each image's digest was resolved.
	Images map[digest.Digest]string `json:"images,omitempty"`
	// Artifacts holds the artifacts that each need hands to the job.
	Artifacts map[string]*job.Bundle `json:"artifacts,omitempty"`
	// hasOlderKey is true for a description that an earlier release has stored, whose keys had another format.
	hasOlderKey bool
}

// isValid reports whether a description that was read from storage is safe to compare.
func (d *Description) isValid() bool {
	return d.Spec != nil && len(d.Steps) == len(d.Spec.Steps)
}

// ending says whether an execution has stored a result, or else why it has not.
type ending string

const (
	unfinished     ending = "unfinished"
	stored         ending = "stored"
	failed         ending = "failed"
	stepFailed     ending = "step failed"
	serviceCrashed ending = "service crashed"
	connected      ending = "connected"
)

func endingOf(outcome *job.Outcome) ending {
	hasFailed := func(step job.StepResult) bool { return step.Status == job.Failed }
	switch {
	case outcome.Status == job.Failed:
		return failed
	case slices.ContainsFunc(outcome.Result.Steps, hasFailed):
		return stepFailed
	case slices.ContainsFunc(outcome.Services, hasFailed):
		return serviceCrashed
	case outcome.Outside != nil:
		return connected
	}
	return stored
}

// execution is what is remembered of one execution of a job.
type execution struct {
	Key job.Key `json:"key"`
	Run string  `json:"run"`
	// The JSON of the job's Description is either the blob Description, or Inline.
	Description ocispec.Descriptor `json:"description,omitzero"`
	Inline      json.RawMessage    `json:"inline,omitempty"`
	Host        string             `json:"host,omitempty"`
	Ending      ending             `json:"ending"`
	Duration    time.Duration      `json:"duration_ns,omitempty"`
	// Connections says which step reached which hosts, if the ending is connected.
	Connections string `json:"connections,omitempty"`
}

// passed reports whether nothing failed in the execution, whether or not its result was stored.
func (e execution) passed() bool { return e.Ending == stored || e.Ending == connected }

// indexOfKey returns the index of the execution with a key, or -1. A job's list has each key at most once.
func indexOfKey(list []execution, key job.Key) int {
	return slices.IndexFunc(list, func(e execution) bool { return e.Key == key })
}

// Executions holds the latest executions of each job in one namespace. It is safe for concurrent use.
//
// No outcome depends on it. So it drops what it cannot write, and runs that overlap may lose each other's entries.
type Executions struct {
	blobs   *cas.Store
	storage storage
}

// Open returns the executions of a namespace in a home's store.
func Open(blobs *cas.Store, namespace cache.Namespace) *Executions {
	return &Executions{blobs: blobs, storage: newDiskStorage(blobs, namespace)}
}

// Begin notes that a run starts to execute a job. The caller calls end if the job passes or fails. Otherwise the
// execution is remembered as unfinished.
func (x *Executions) Begin(run string, description *Description) (end func(*job.Outcome)) {
	name := description.Spec.Name
	entry := execution{Key: description.Spec.Key(), Run: run, Ending: unfinished}
	began := time.Now()
	x.attach(&entry, description)
	x.add(name, entry)

	return func(outcome *job.Outcome) {
		entry.Ending = endingOf(outcome)
		entry.Duration = time.Since(began)
		entry.Host = outcome.Result.Host
		if outcome.Outside != nil {
			entry.Connections = outcome.Outside.Cause()
		}
		x.add(name, entry)
	}
}

// Reuse notes that a job has reused a result, which makes the result's execution the job's latest. It calls describe
// only if it has to write.
func (x *Executions) Reuse(name string, result *job.Result, describe func() *Description) {
	list := x.storage.get(name)
	i := indexOfKey(list, result.Key)
	if i == 0 && x.keepDescription(list[0]) {
		return
	}

	entry := execution{Key: result.Key, Run: result.Run, Ending: stored}
	if i >= 0 {
		entry.Duration = list[i].Duration
		entry.Host = list[i].Host
	}
	x.attach(&entry, describe())
	x.add(name, entry)
}

// add makes an execution a job's latest, in place of any with the same key.
func (x *Executions) add(name string, entry execution) {
	others := slices.DeleteFunc(x.storage.get(name), func(e execution) bool { return e.Key == entry.Key })
	list := slices.Insert(others, 0, entry)
	if len(list) > maxExecutions {
		dropped := len(list) - 1
		// A long series of failures must not push out the only execution that has passed.
		if slices.IndexFunc(list, execution.passed) == dropped {
			dropped--
		}
		list = slices.Delete(list, dropped, dropped+1)
	}
	x.storage.set(name, list)
}

// attach stores a job's description with an execution.
func (x *Executions) attach(entry *execution, description *Description) {
	data, _ := json.Marshal(description)
	x.storage.attach(entry, data)
}

// keepDescription reports whether an execution still has its description, and keeps the description from eviction.
func (x *Executions) keepDescription(entry execution) bool {
	return entry.Inline != nil || x.blobs.Keep(entry.Description)
}

// descriptionOf returns the description of an execution, or nil if it is gone or damaged.
func (x *Executions) descriptionOf(entry execution) *Description {
	data := entry.Inline
	if data == nil {
		var err error
		data, err = x.blobs.Get(entry.Description.Digest)
		if err != nil {
			return nil
		}
	}

	description := &Description{}
	if err := json.Unmarshal(data, description); err != nil || !description.isValid() {
		return nil
	}
	description.hasOlderKey = description.Spec.Key() != entry.Key
	return description
}

// LastHost returns the host on which a job last executed, or "".
func (x *Executions) LastHost(name string) string {
	for _, entry := range x.storage.get(name) {
		if entry.Host != "" {
			return entry.Host
		}
	}
	return ""
}

// Expected returns how long a job is likely to take: the duration of its latest execution that did not fail. A failure
// may come at any point, so if all have failed it returns the longest. It returns 0 for a job that is not known.
func (x *Executions) Expected(name string) time.Duration {
	var longestFailure time.Duration
	for _, entry := range x.storage.get(name) {
		if entry.Duration > 0 && entry.Ending != failed {
			return entry.Duration
		}
		longestFailure = max(longestFailure, entry.Duration)
	}
	return longestFailure
}
