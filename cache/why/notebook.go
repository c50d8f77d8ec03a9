// Package why remembers the latest executions of each job, and explains a miss
// in the cache by how the job differs from the nearest of them.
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

const (
	descriptionMediaType = "application/vnd.ingot.description.v1+json"
	// remembered is how many executions of a job are kept.
	remembered = 8
)

// Description is a job's Spec, with the names that its key leaves out.
type Description struct {
	Spec *job.Spec `json:"spec"`
	// Steps holds the names of the steps.
	Steps []string `json:"steps"`
	// Images holds the reference that each digest came from.
	Images map[digest.Digest]string `json:"images,omitempty"`
	// Artifacts holds what each need hands on.
	Artifacts map[string]*job.Bundle `json:"artifacts,omitempty"`
	// hasOlderKey is true for a description that was stored when keys had another format.
	hasOlderKey bool
}

// ending says what an execution left in the cache, or why nothing.
type ending string

const (
	unfinished ending = "unfinished"
	stored     ending = "stored"
	failed     ending = "failed"
	stepFailed ending = "step failed"
	crashed    ending = "service crashed"
	connected  ending = "connected"
)

func endingOf(outcome *job.Outcome) ending {
	hasFailed := func(step job.StepResult) bool { return step.Status == job.Failed }
	switch {
	case outcome.Status == job.Failed:
		return failed
	case slices.ContainsFunc(outcome.Result.Steps, hasFailed):
		return stepFailed
	case slices.ContainsFunc(outcome.Services, hasFailed):
		return crashed
	case outcome.Outside != nil:
		return connected
	}
	return stored
}

type execution struct {
	Key         job.Key            `json:"key"`
	Run         string             `json:"run"`
	Description ocispec.Descriptor `json:"description,omitzero"`
	Inline      json.RawMessage    `json:"inline,omitempty"`
	Host        string             `json:"host,omitempty"`
	Ending      ending             `json:"ending"`
	Duration    time.Duration      `json:"duration_ns,omitempty"`
	// Connections says which step reached what, if that was its ending.
	Connections string `json:"connections,omitempty"`
}

// passed is true for an execution that had nothing wrong with it, whether or not its result was stored.
func (e execution) passed() bool { return e.Ending == stored || e.Ending == connected }

// Executions holds the executions in one namespace. No verdict depends on it, so
// it drops what it cannot write, and runs that overlap may lose an entry.
type Executions struct {
	blobs     *cas.Store
	namespace cache.Namespace
	// jobs holds each job's executions, newest first.
	jobs cas.Table[[]execution]
	// memory takes its place, unless it is nil.
	memory *memory
}

// Open returns the notebook of a namespace.
func Open(blobs *cas.Store, namespace cache.Namespace) *Executions {
	return &Executions{blobs: blobs, namespace: namespace, jobs: cas.NewNotes[[]execution](blobs, "executions.v1")}
}

func (n *Executions) executions(name string) []execution {
	if n.memory != nil {
		return n.memory.get(name)
	}
	list, _ := n.jobs.Get(n.namespace.Name(name))
	return list
}

// Begin notes that a run executes a job. The caller calls end if it gets a verdict.
func (n *Executions) Begin(run string, described *Description) (end func(*job.Outcome)) {
	entry := execution{Key: described.Spec.Key(), Run: run, Ending: unfinished}
	began := time.Now()
	n.store(&entry, described)
	n.add(described.Spec.Name, entry)
	return func(outcome *job.Outcome) {
		entry.Ending = endingOf(outcome)
		entry.Duration = time.Since(began)
		entry.Host = outcome.Result.Host
		if outcome.Outside != nil {
			entry.Connections = outcome.Outside.Cause()
		}
		n.add(described.Spec.Name, entry)
	}
}

func (n *Executions) add(name string, entry execution) {
	list := slices.Insert(slices.DeleteFunc(n.executions(name), func(e execution) bool { return e.Key == entry.Key }),
		0, entry)
	if len(list) > remembered {
		// A long series of failures must not push out the last result.
		oldest := len(list) - 1
		if slices.IndexFunc(list, execution.passed) == oldest {
			oldest--
		}
		list = slices.Delete(list, oldest, oldest+1)
	}
	if n.memory != nil {
		n.memory.set(name, list)
	} else {
		_ = n.jobs.Set(n.namespace.Name(name), list)
	}
}

// Reuse notes that a job's result was found, which makes it the one to compare with.
func (n *Executions) Reuse(name string, result *job.Result, describe func() *Description) {
	list := n.executions(name)
	i := slices.IndexFunc(list, func(e execution) bool { return e.Key == result.Key })
	if i == 0 && (list[0].Inline != nil || n.blobs.Keep(list[0].Description)) {
		return
	}
	entry := execution{Key: result.Key, Run: result.Run, Ending: stored}
	if i >= 0 {
		entry.Duration = list[i].Duration
		entry.Host = list[i].Host
	}
	n.store(&entry, describe())
	n.add(name, entry)
}

func (n *Executions) store(entry *execution, described *Description) {
	if data, _ := json.Marshal(described); n.memory != nil {
		entry.Inline = data
	} else {
		entry.Description, _ = n.blobs.Put(descriptionMediaType, data)
	}
}

func (n *Executions) load(entry execution) ([]byte, error) {
	if entry.Inline != nil {
		return entry.Inline, nil
	}
	return n.blobs.Get(entry.Description.Digest)
}

// LastHost returns where a job last executed, or "".
func (n *Executions) LastHost(name string) string {
	for _, e := range n.executions(name) {
		if e.Host != "" {
			return e.Host
		}
	}
	return ""
}

// Expected returns how long a job took when it last executed to its end, or 0.
func (n *Executions) Expected(name string) (duration time.Duration) {
	for _, e := range n.executions(name) {
		if e.Duration > 0 && e.Ending != failed {
			return e.Duration
		}
		duration = max(duration, e.Duration)
	}
	return duration
}
