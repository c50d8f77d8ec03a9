package record

import (
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/pipeline"
)

// Repository is a git repository that is connected to a project.
type Repository struct {
	Project string `json:"project"`
	// Forge is github, gitlab, gitea or git.
	Forge string `json:"forge"`
	// URL is what git clones.
	URL string `json:"url"`
	// ForgeURL is the forge's own address. It is set only if that address has a path.
	ForgeURL string `json:"forge_url,omitempty"`
	// File is the path of the pipeline, or is empty for the default.
	File string `json:"file,omitempty"`
	// Poll is how often to look for new commits. It is zero where a webhook announces them.
	Poll time.Duration `json:"poll_ns,omitempty"`
	// TrustedBranches and TrustedTags are globs of what is trusted besides what the forge protects.
	TrustedBranches []string `json:"trusted_branches,omitempty"`
	TrustedTags     []string `json:"trusted_tags,omitempty"`
	// Reads holds the URLs at or below which submodules and includes are read with the repository's token.
	Reads []string `json:"reads,omitempty"`

	// The remaining fields have columns of their own.

	// Trouble describes the last failure to read the repository or to report to it, until the next success.
	Trouble string `json:"-"`
	// Hook is the last part of the webhook's path.
	Hook string `json:"-"`
	// Secrets holds the repository's token and the webhook's secret, sealed.
	Secrets []byte `json:"-"`
}

// RefSnapshot holds a repository's refs as the last poll has seen them.
type RefSnapshot struct {
	// Commits holds the commit of each ref. It is nil if the refs are not known.
	Commits map[string]string `json:"commits"`
}

// Schedule is a schedule in the pipeline of a project's default branch.
type Schedule struct {
	Project string
	pipeline.Schedule
	// Due is the next time at which the schedule fires. It is zero if that time never comes.
	Due time.Time
}

// Cause is something that may start a run. A cause with neither a Ref nor a Schedule starts none: it only makes the
// server read the schedules of the default branch.
type Cause struct {
	forge.Event
	Schedule string `json:"schedule,omitempty"`
}

// Trigger is a cause that waits to be handled. Its row stays afterwards, so that the same ID starts no second run.
type Trigger struct {
	Project  string
	ID       string
	Received time.Time
	Attempts int
	// Crashes counts the replicas in a row that have died while they handled the trigger.
	Crashes int
	Cause
}

// CommitStatus is the latest status for one commit and context. No earlier one is ever sent in its place, however long
// the forge was unreachable.
type CommitStatus struct {
	forge.Status
	Project string
	// Key identifies the commit and the context.
	Key string
	// Version counts how often the status has been replaced.
	Version int64
}

// StatusSender is a lease on sending a project's commit statuses. One replica sends them at a time, so that no status
// overtakes another.
type StatusSender struct {
	Project string
	// Failures counts the attempts in a row that have failed.
	Failures int
}
