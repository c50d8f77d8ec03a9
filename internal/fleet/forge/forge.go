// Package forge talks to GitHub, GitLab and Gitea or Forgejo about one repository.
package forge

import (
	"context"
	"errors"
	"time"
)

// Kind is a make of forge.
type Kind string

// The kinds. Gitea stands for Forgejo too.
const (
	GitHub Kind = "github"
	GitLab Kind = "gitlab"
	Gitea  Kind = "gitea"
)

// Address says where a repository is.
type Address struct {
	Kind Kind
	// URL is what git clones over HTTP. Base is the forge's own address, and by default the URL's origin.
	URL, Base string
}

// Forge is safe for concurrent use. No call is repeated, and no error holds the token.
type Forge interface {
	// GitUser is the name that goes with the token in git's requests.
	GitUser() string
	// CommitLink returns the address of a commit's page.
	CommitLink(commit string) string
	// SetHook makes the one webhook for a URL, for pushes, tags and pull requests.
	SetHook(ctx context.Context, url, secret string) error
	// RemoveHook passes if there is none.
	RemoveHook(ctx context.Context, url string) error
	// IsProtected takes refs/heads/NAME or refs/tags/NAME. It is false for one that is gone.
	IsProtected(ctx context.Context, ref string) (bool, error)
	Report(ctx context.Context, status Status) error
}

// State is how a job or a run stands, as a forge shows it.
type State string

// The states. Skipped does not hold up a merge, and Broken is a failure of the infrastructure.
const (
	Pending  State = "pending"
	Running  State = "running"
	Passed   State = "passed"
	Skipped  State = "skipped"
	Failed   State = "failed"
	Canceled State = "canceled"
	Broken   State = "broken"
)

// Status is a commit status. Report shortens its texts to what the forge takes.
type Status struct {
	Commit string `json:"commit"`
	// Ref is as in an Event.
	Ref         string `json:"ref"`
	Context     string `json:"context"`
	State       State  `json:"state"`
	Description string `json:"description"`
	Link        string `json:"link"`
}

// ErrRefused marks the failure of a request that would fail again however long one waited.
var ErrRefused = errors.New("the forge refuses")

// Limited is the error while a rate limit holds.
type Limited struct{ Until time.Time }

func (l *Limited) Error() string {
	return "the forge limits requests until " + l.Until.UTC().Format(time.DateTime+" UTC")
}

// Event is what a webhook tells of.
type Event struct {
	// Ref is refs/heads/NAME, refs/tags/NAME, or where the repository itself keeps a pull request's head.
	Ref string `json:"ref"`
	// Gone is true for a ref that was deleted, and a pull request that was closed.
	Gone bool `json:"gone,omitempty"`
	// Commit may be the id of an annotated tag. Before is empty for a new ref.
	Commit string `json:"commit,omitempty"`
	Before string `json:"before,omitempty"`
	// Sender is the account that has caused it.
	Sender string `json:"sender,omitempty"`
	// Pull is nil unless it is about a pull request.
	Pull *PullRequest `json:"pull,omitempty"`
}

// PullRequest is one that was opened, reopened, pushed to or closed.
type PullRequest struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	Link   string `json:"link"`
	// Base is the name of the branch that it is for.
	Base string `json:"base"`
	// Fork is true unless its head is known to be in the same repository.
	Fork bool `json:"fork,omitempty"`
}
