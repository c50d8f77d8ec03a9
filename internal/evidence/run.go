package evidence

import (
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
)

const (
	runType          = ownTypes + "run/v1"
	reproductionType = ownTypes + "reproduction/v1"
)

// Run is the statement about a whole run. It binds a commit to the executions that count for its jobs, which may be
// from earlier runs. A cache hit therefore needs no statement of its own, and never claims to be a build.
type Run struct {
	ID       string     `json:"id"`
	Status   job.Status `json:"status"`
	Started  time.Time  `json:"started"`
	Finished time.Time  `json:"finished"`
	Project  string     `json:"project"`
	Scope    string     `json:"scope"`
	Request
	// Named holds the jobs that were asked for. It is empty if all were.
	Named []string `json:"named,omitempty"`
	// Platform is the platform of the jobs that name none.
	Platform string `json:"platform"`
	// Images maps each tag to the digest that it had in this run.
	Images map[string]digest.Digest `json:"images,omitempty"`
	Runner Runner                   `json:"runner"`
	// Jobs lists each job after the jobs that it needs.
	Jobs []Entry `json:"jobs"`
	Log  Place   `json:"log"`
}

// Entry is one job of a Run.
type Entry struct {
	Name    string     `json:"name"`
	Status  job.Status `json:"status"`
	Allowed bool       `json:"allowed_failure,omitempty"`
	Key     job.Key    `json:"key,omitempty"`
	// Statement is the digest of the job's Execution. It is empty for a job that no runner has begun.
	Statement digest.Digest `json:"statement,omitempty"`
	// Reused is true if that execution took place in another run.
	Reused bool `json:"reused"`
	// Pushed holds the tags that the job's image was pushed to.
	Pushed []string `json:"pushed,omitempty"`
}

// Place is the position of a Run in its runner's log.
type Place struct {
	// Index starts at 1.
	Index int `json:"index"`
	// Previous is the digest of the statement before this one in the log.
	Previous digest.Digest `json:"previous,omitempty"`
	// First is the index of the oldest entry that the log must still hold. Retention may have removed those before it.
	First int `json:"first"`
}

// Payload returns the run as an in-toto statement, whose subjects are the statements of its jobs.
func (r *Run) Payload() ([]byte, error) {
	var subjects []Resource
	for _, entry := range r.Jobs {
		if entry.Statement != "" {
			subjects = append(subjects, Describe(entry.Name, entry.Statement))
		}
	}
	// A statement must have a subject.
	if len(subjects) == 0 {
		subjects = append(subjects, Describe(r.Pipeline.File, r.Pipeline.Files[r.Pipeline.File]))
	}
	return Payload(runType, subjects, r)
}

// ParseRun is the reverse of Payload.
func ParseRun(payload []byte) (*Run, error) {
	statement, err := parseStatement[Run](payload, runType)
	return &statement.Predicate, err
}

// Reproduction is the statement that some jobs gave the same files when they were built afresh from a commit.
type Reproduction struct {
	Commit   string    `json:"commit"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	Runner   Runner    `json:"runner"`
	Jobs     []Match   `json:"jobs"`
}

// Match is one job of a Reproduction.
type Match struct {
	Name string `json:"name"`
	// Statement is the digest of the original Execution.
	Statement digest.Digest `json:"statement"`
	// Key and Host describe the rebuild.
	Key  job.Key `json:"key"`
	Host string  `json:"host"`
	// Assumed names the jobs that this job builds on and that were not rebuilt. Their results came from the original.
	Assumed []string `json:"assumed,omitempty"`
}

// Payload returns a statement about the subjects that matched.
func (r *Reproduction) Payload(subjects []Subject) ([]byte, error) {
	return Payload(reproductionType, describeAll(subjects), r)
}
