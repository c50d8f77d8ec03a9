package api

import (
	"time"

	"github.com/ingot-ci/ingot/pipeline"
)

// Repository is where a project's commits come from.
type Repository struct {
	Project string `json:"project"`
	// Forge is github, gitlab, gitea or git, and URL what git clones.
	Forge string `json:"forge"`
	URL   string `json:"url"`
	// ForgeURL is the forge's own address, where that has a path.
	ForgeURL string `json:"forge_url,omitempty"`
	// Token is write-only. For plain git, it is USER:PASSWORD.
	Token string `json:"token,omitempty"`
	// File is the pipeline's path, and ingot.yml by default.
	File string `json:"file,omitempty"`
	// Poll is how often to look for new commits. Without it, a webhook tells of them.
	Poll time.Duration `json:"poll_ns,omitempty"`
	// TrustedBranches and TrustedTags are globs, beyond what the forge protects.
	TrustedBranches []string `json:"trusted_branches,omitempty"`
	TrustedTags     []string `json:"trusted_tags,omitempty"`
	// Reads holds the URLs at or below which submodules and includes are read with the token.
	Reads []string `json:"reads,omitempty"`
	// Trouble is the last failure to read it or to report to it, until that has passed.
	Trouble string `json:"trouble,omitempty"`
}

// Commit is what a run is of.
type Commit struct {
	// Verified is true where the server has fetched it. Otherwise it is a working tree, and all this the client's word.
	Verified bool   `json:"verified,omitempty"`
	SHA      string `json:"sha,omitempty"`
	Branch   string `json:"branch,omitempty"`
	Tag      string `json:"tag,omitempty"`
	// Number is that of a pull request.
	Number int `json:"number,omitempty"`
	// Title is the first line of its message, or the pull request's title.
	Title  string `json:"title,omitempty"`
	Author string `json:"author,omitempty"`
	// Link is its page on the forge, or the pull request's.
	Link string `json:"link,omitempty"`
}

// GitRef names a branch or a tag of a project's repository. A branch goes first, and none means the default branch.
type GitRef struct {
	ProjectRef
	Ref string `json:"ref,omitempty"`
}

// StartRequest asks for a manual run.
type StartRequest struct {
	GitRef
	Nonce      string            `json:"nonce"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Jobs       []string          `json:"jobs,omitempty"`
	NoCache    bool              `json:"no_cache,omitempty"`
	// Cold is NoCache with empty cache mounts.
	Cold bool `json:"cold,omitempty"`
}

// StartForm is what a manual run can be given.
type StartForm struct {
	Commit     Commit               `json:"commit"`
	Parameters []pipeline.Parameter `json:"parameters,omitempty"`
	Jobs       []Node               `json:"jobs,omitempty"`
}
