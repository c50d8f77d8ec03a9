package api

import (
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fleet/specjson"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// Capabilities that an agent detects, and that a job needs without naming them in `runs-on`.
const (
	CanContain   = "containers"
	CanServices  = "services"
	CanPrivilege = "privileged"
	CanHostJobs  = "host-jobs"
)

// Registration introduces an agent.
type Registration struct {
	Name string `json:"name"`
	// Key is the public half of the key that it signs evidence with, in PEM form.
	Key       string `json:"key"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
	Protocol  int    `json:"protocol"`
}

// Identity is an agent's way in.
type Identity struct {
	ID         string    `json:"id"`
	Pool       string    `json:"pool"`
	Credential string    `json:"credential"`
	Issued     time.Time `json:"issued"`
	Expires    time.Time `json:"expires"`
}

// Profile is what an agent has at present.
type Profile struct {
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
	// Platform is that of its binary.
	Platform     string   `json:"platform"`
	Capabilities []string `json:"capabilities"`
	Slots        int      `json:"slots"`
	// Updates is true if it wants to hear of releases.
	Updates bool `json:"updates,omitempty"`
	// Paused says why it takes no work, or is empty.
	Paused string `json:"paused,omitempty"`
	// SeenDigest is the Digest of the last PollResponse.
	SeenDigest digest.Digest `json:"heard,omitempty"`
}

// PollResponse is the answer to a poll. It comes at once if the Digest, which is a hash of the fields below it, is new to the agent.
type PollResponse struct {
	Job *Assignment `json:"job,omitempty"`
	// Cancel holds the IDs of assignments that are to stop.
	Cancel []string      `json:"cancel,omitempty"`
	Digest digest.Digest `json:"bulletin"`
	Drain  bool          `json:"drain,omitempty"`
	// Newer is the server's version, if the agent's is older. Release is an envelope for its platform, if there is one.
	Newer   string `json:"newer,omitempty"`
	Release []byte `json:"release,omitempty"`
}

// Assignment is a lease on a job.
type Assignment struct {
	ID string `json:"id"`
	// Credential is also the fencing token: a later lease on the job has another.
	Credential string            `json:"credential"`
	Lease      time.Duration     `json:"lease_ns"`
	Task       Task              `json:"task"`
	Secrets    map[string]string `json:"secrets,omitempty"`
}

// Task is a job with nothing left to resolve.
type Task struct {
	// Server tells apart the projects of two servers on one machine.
	Server  string `json:"server"`
	Run     string `json:"run"`
	Project string `json:"project"`
	Scope   string `json:"scope"`
	// Fork tells the forks of a project apart. It is empty in the other scopes.
	Fork cache.ForkID `json:"fork,omitempty"`

	// Spec has every field of the job, including those that its key leaves out.
	Spec     specjson.Spec                   `json:"spec"`
	Archives map[digest.Digest]archive.Files `json:"archives,omitempty"`
	Source   digest.Digest                   `json:"source,omitempty"`
	// Inputs holds the blobs to fetch.
	Inputs  []digest.Digest `json:"inputs,omitempty"`
	NoCache bool            `json:"no_cache,omitempty"`
	// Cold empties each cache mount before the run's first use of it on the agent.
	Cold bool `json:"cold,omitempty"`
	// Audiences holds that of each secret that is an id-token. Ref is empty for a working tree.
	Audiences map[string]string `json:"audiences,omitempty"`
	Ref       string            `json:"ref,omitempty"`
	// Exclusive is true in a concurrency group. Such a job stops when its lease may have ended.
	Exclusive bool `json:"exclusive,omitempty"`

	Request     evidence.Request `json:"request"`
	Environment string           `json:"environment,omitempty"`
	BuildMounts bool             `json:"build_mounts,omitempty"`
	Images      []evidence.Image `json:"images,omitempty"`
	Needs       []Need           `json:"needs,omitempty"`
}

// Namespace returns the part of the server's cache that is the job's own.
func (t *Task) Namespace() cache.Namespace {
	namespace := cache.Namespace{Project: t.Project, Scope: cache.Scope(t.Scope), Fork: t.Fork}
	// A job that an earlier release has queued names no fork, so it shares nothing beyond its own run.
	if namespace.Scope == cache.Fork && namespace.Fork == "" {
		namespace.Fork = cache.NewForkID("run", t.Run)
	}
	return namespace
}

// Need is a link for a job's statement, and the envelopes behind it.
type Need struct {
	evidence.Link
	Evidence []ocispec.Descriptor `json:"evidence"`
}

// Progress is a batch of a job's events, which may be empty.
type Progress struct {
	// Batch counts the earlier batches of this lease that had events. One that is sent again is stored once.
	Batch  int     `json:"batch"`
	Events []Event `json:"events,omitempty"`
	// Begin asks for leave to execute. Until then, the job has had no side effect.
	Begin bool `json:"begin,omitempty"`
}

// ProgressResponse says whether to go on.
type ProgressResponse struct {
	Cancel bool `json:"cancel,omitempty"`
}

// Completion is the end of a job, whose blobs have been sent.
type Completion struct {
	Outcome job.Outcome `json:"outcome"`
	// Error says how the infrastructure failed, if it did.
	Error string `json:"error,omitempty"`
	Fix   string `json:"fix,omitempty"`
	// Uploading keeps the lease for the job's steps and cache mounts, until Release.
	Uploading bool `json:"uploading,omitempty"`
}

// BlobsOf returns all blobs that an outcome names.
func BlobsOf(outcome *job.Outcome) []digest.Digest {
	logs := job.Result{Steps: slices.Concat(outcome.Earlier, outcome.Services)}
	return DigestsOf(append(outcome.Result.Blobs(), logs.Blobs()...)...)
}

// LeaveRequest gives a reason.
type LeaveRequest struct {
	Reason string `json:"reason,omitempty"`
}

// CacheEntry is one of a shared cache.
type CacheEntry struct {
	Tag  string `json:"tag"`
	Data []byte `json:"data,omitempty"`
}
