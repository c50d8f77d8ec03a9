package api

import (
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// None is a message without content.
type None struct{}

// List is an answer of several items.
type List[T any] struct {
	Items []T `json:"items"`
}

// ProjectRef names a project. It counts only where the bearer has none of its own.
type ProjectRef struct {
	Project string `json:"project,omitempty"`
}

// Digests names blobs.
type Digests struct {
	ProjectRef
	Digests []digest.Digest `json:"digests"`
}

// Import is an image that the client has imported.
type Import struct {
	Name string        `json:"name"`
	Root digest.Digest `json:"root"`
	// Documents holds its indexes, manifests and configurations.
	Documents []digest.Digest `json:"documents"`
	Layers    []digest.Digest `json:"layers"`
}

// Definition is all that decides which jobs a run has.
type Definition struct {
	File string `json:"file"`
	// Files holds that file and those that it includes, and Includes the commit of each URL#REF.
	Files      map[string][]byte `json:"files"`
	Includes   map[string]string `json:"includes,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
}

// Submission is a run of a working tree, whose blobs have been sent.
type Submission struct {
	ProjectRef
	// Nonce makes it safe to send again.
	Nonce      string     `json:"nonce"`
	Definition Definition `json:"definition"`
	Lock       string     `json:"lock,omitempty"`
	Jobs       []string   `json:"jobs,omitempty"`

	Files   archive.Files `json:"files"`
	History digest.Digest `json:"history,omitempty"`
	Imports []Import      `json:"imports,omitempty"`
	// Uncommitted holds the tracked files that differ from the history's commit.
	Uncommitted []string `json:"uncommitted,omitempty"`

	// Source and Event are the client's word. Changed holds the paths that differ from the event's base.
	Source  evidence.Source   `json:"source"`
	Event   evidence.Event    `json:"event"`
	Changed []string          `json:"changed,omitempty"`
	Vars    map[string]string `json:"vars,omitempty"`
	// Secrets go before the project's own.
	Secrets map[string]string `json:"secrets,omitempty"`

	Platform string `json:"platform,omitempty"`
	NoCache  bool   `json:"no_cache,omitempty"`
	Locked   bool   `json:"locked,omitempty"`
	Push     bool   `json:"push,omitempty"`
	// Cold is NoCache with empty cache mounts.
	Cold bool `json:"cold,omitempty"`
}

// Blobs returns those that are sent before it.
func (s *Submission) Blobs() []digest.Digest {
	blobs := []digest.Digest{s.Files.Base}
	for _, optional := range []digest.Digest{s.Files.Patch, s.History} {
		if optional != "" {
			blobs = append(blobs, optional)
		}
	}
	for _, imported := range s.Imports {
		blobs = slices.Concat(blobs, []digest.Digest{imported.Root}, imported.Documents, imported.Layers)
	}
	return blobs
}

// Problem is a mistake in a pipeline.
type Problem struct {
	pipeline.Position
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// Accepted has a run, or else problems.
type Accepted struct {
	Run      string    `json:"run,omitempty"`
	Problems []Problem `json:"problems,omitempty"`
}

// RunRef names a run.
type RunRef struct {
	Run string `json:"run"`
}

// RerunRequest names a run that has ended.
type RerunRequest struct {
	RunRef
	Nonce string `json:"nonce"`
	// Job names one job to execute afresh, on what its needs made. The run may then have passed, or be under way.
	Job string `json:"job,omitempty"`
	// NoCache has the jobs that are repeated reuse no result and no step. A run that has passed is then repeated whole.
	NoCache bool `json:"no_cache,omitempty"`
	// Cold is NoCache with empty cache mounts.
	Cold bool `json:"cold,omitempty"`
}

// Running is the status of a run that has not ended.
const Running job.Status = "running"

// Run is how a run stands.
type Run struct {
	ID        string     `json:"id"`
	Project   string     `json:"project"`
	Scope     string     `json:"scope"`
	Submitter string     `json:"submitter"`
	Status    job.Status `json:"status"`
	Started   time.Time  `json:"started"`
	Finished  time.Time  `json:"finished,omitzero"`
	Event     string     `json:"event,omitempty"`
	Commit    Commit     `json:"commit"`
	// Parameters holds the start of each one's value.
	Parameters map[string]string `json:"parameters,omitempty"`
	// Repeats is the run whose outcomes it starts from, and Purpose says why: rerun, manual job, promotion or rollback.
	Repeats string `json:"repeats,omitempty"`
	Purpose string `json:"purpose,omitempty"`
	// Held is true while a fork's run waits for a member's approval.
	Held       bool   `json:"held,omitempty"`
	ApprovedBy string `json:"approved_by,omitempty"`
	// Problems holds the mistakes of a pipeline that has kept it from starting.
	Problems []Problem `json:"problems,omitempty"`
	// Error says how a run was lost, or with Mistake what was wrong with it.
	Error   string `json:"error,omitempty"`
	Fix     string `json:"fix,omitempty"`
	Mistake bool   `json:"mistake,omitempty"`
	// Evidence is a blob with its Envelopes.
	Evidence digest.Digest `json:"evidence,omitempty"`
}

// Envelopes is a bundle of evidence, by path.
type Envelopes map[string]string

// RunDetail is what it takes to show a run.
type RunDetail struct {
	Run
	Jobs       []string   `json:"jobs"`
	Definition Definition `json:"definition"`
}

// Cursor is a place in a run's events, or without a run in the audit log. The start is 0.
type Cursor struct {
	Run   string `json:"run,omitempty"`
	After int64  `json:"after"`
}

// FollowPause is how often to ask for EventPage at most, so that events come in batches.
const FollowPause = 40 * time.Millisecond

// EventPage is some events. Ended is set once there are no more.
type EventPage struct {
	Events []Event `json:"events"`
	Next   int64   `json:"next"`
	Ended  *Run    `json:"ended,omitempty"`
	// Trouble says what the server has no room for. It is no event, as the server may be unable to store one.
	Trouble string `json:"trouble,omitempty"`
}
