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

// Run binds a commit to the executions that stand for its jobs. So a cache hit never claims a build.
type Run struct {
	ID       string     `json:"id"`
	Status   job.Status `json:"status"`
	Started  time.Time  `json:"started"`
	Finished time.Time  `json:"finished"`
	Project  string     `json:"project"`
	Scope    string     `json:"scope"`
	Request
	// Named holds the jobs that were asked for. None means all.
	Named []string `json:"named,omitempty"`
	// Platform is that of the jobs that name none, and Images what each tag stood for.
	Platform string                   `json:"platform"`
	Images   map[string]digest.Digest `json:"images,omitempty"`
	Runner   Runner                   `json:"runner"`
	// Jobs has each after its needs.
	Jobs []Entry `json:"jobs"`
	Log  Place   `json:"log"`
}

// Entry is one job of a Run.
type Entry struct {
	Name    string     `json:"name"`
	Status  job.Status `json:"status"`
	Allowed bool       `json:"allowed_failure,omitempty"`
	Key     job.Key    `json:"key,omitempty"`
	// Statement is empty for a job that no runner has begun.
	Statement digest.Digest `json:"statement,omitempty"`
	// Reused is true where that is of an execution in another run.
	Reused bool `json:"reused"`
	// Pushed holds the tags that the job's image was pushed to.
	Pushed []string `json:"pushed,omitempty"`
}

// Place is where a Run stands in its runner's log.
type Place struct {
	// Index starts at 1.
	Index    int           `json:"index"`
	Previous digest.Digest `json:"previous,omitempty"`
	// First is the oldest entry that the log has to hold from then on.
	First int `json:"first"`
}

// Payload returns a statement whose subjects are the run's statements.
func (r *Run) Payload() ([]byte, error) {
	var subjects []Resource
	for _, entry := range r.Jobs {
		if entry.Statement != "" {
			subjects = append(subjects, Describe(entry.Name, entry.Statement))
		}
	}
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

// Reproduction says that some jobs came out the same when they were built afresh from a commit.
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
	// Statement is that of the original. Key and Host are those of the rebuild.
	Statement digest.Digest `json:"statement"`
	Key       job.Key       `json:"key"`
	Host      string        `json:"host"`
	// Assumed names the jobs in its chain whose outputs were taken from the original.
	Assumed []string `json:"assumed,omitempty"`
}

// Payload returns a statement about the subjects that matched.
func (r *Reproduction) Payload(subjects []Subject) ([]byte, error) {
	return Payload(reproductionType, describeAll(subjects), r)
}
