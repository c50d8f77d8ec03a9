package outer

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
)

// githubPayload is what Ingot reads of the webhook that started a workflow.
type githubPayload struct {
	Before      string
	Repository  githubRepository
	PullRequest githubPull `json:"pull_request"`
	MergeGroup  struct {
		BaseSHA string `json:"base_sha"`
		BaseRef string `json:"base_ref"`
	} `json:"merge_group"`
	Issue struct {
		Number      int
		PullRequest *struct{} `json:"pull_request"`
	}
	WorkflowRun githubRun `json:"workflow_run"`
	CheckSuite  githubRun `json:"check_suite"`
	CheckRun    githubRun `json:"check_run"`
}

type githubRepository struct {
	FullName string `json:"full_name"`
}

type githubPull struct {
	Number     int
	Head, Base struct {
		Ref, SHA string
		Repo     githubRepository
	}
}

// githubRun is another run or check, which this workflow follows.
type githubRun struct {
	Event          string
	HeadSHA        string           `json:"head_sha"`
	HeadBranch     string           `json:"head_branch"`
	HeadRepository githubRepository `json:"head_repository"`
	PullRequests   []githubPull     `json:"pull_requests"`
}

func githubWorkspace(env Env) (string, bool) {
	return env("GITHUB_WORKSPACE"), isTrue(env("GITHUB_ACTIONS"))
}

func readGitHub(env Env) Build {
	// What cannot be read stays empty, and a pull request then counts as a fork's.
	var payload githubPayload
	data, _ := os.ReadFile(env("GITHUB_EVENT_PATH"))
	_ = json.Unmarshal(data, &payload)

	name := env("GITHUB_EVENT_NAME")
	b := Build{
		System: GitHub, ID: env("GITHUB_RUN_ID") + " " + env("GITHUB_RUN_ATTEMPT") + " " + env("GITHUB_JOB"),
		Commit: env("GITHUB_SHA"), Before: payload.Before, summary: env("GITHUB_STEP_SUMMARY"),
		Event: cmp.Or(map[string]Event{"push": Push, "schedule": Schedule}[name], Manual),
	}
	b.setRef(env("GITHUB_REF"))
	if name == "release" && b.Tag != "" {
		b.Event = Tag
	}
	if pull := payload.pull(name, cmp.Or(env("GITHUB_REPOSITORY"), payload.Repository.FullName)); pull != nil {
		pull.Target = cmp.Or(pull.Target, env("GITHUB_BASE_REF"))
		if b.Pull != nil {
			pull.Number = cmp.Or(pull.Number, b.Pull.Number)
		}
		b.Pull = pull
	}
	return b
}

// pull returns nil for an event that has nothing to do with a pull request.
func (p githubPayload) pull(event, repository string) *Pull {
	switch {
	case strings.HasPrefix(event, "pull_request"):
		from := p.PullRequest
		return &Pull{
			Number: from.Number, Fork: differ(from.Head.Repo.FullName, cmp.Or(from.Base.Repo.FullName, repository)),
			Target: from.Base.Ref, Base: from.Base.SHA, Head: from.Head.SHA, Indirect: event == "pull_request_target",
		}
	case event == "merge_group":
		return &Pull{Target: strings.TrimPrefix(p.MergeGroup.BaseRef, "refs/heads/"), Base: p.MergeGroup.BaseSHA}
	case event == "issue_comment" && (p.Issue.PullRequest != nil || p.Issue.Number == 0):
		return &Pull{Number: p.Issue.Number, Fork: true, Indirect: true}
	case event == "workflow_run":
		return p.WorkflowRun.pull(repository)
	case event == "check_suite":
		return p.CheckSuite.pull(repository)
	case event == "check_run":
		return p.CheckRun.pull(repository)
	}
	return nil
}

// pull goes by the run's event, as its list of pull requests leaves out those of forks.
func (r githubRun) pull(repository string) *Pull {
	fork := differ(r.HeadRepository.FullName, repository)
	if !fork && slices.Contains([]string{"push", "schedule", "workflow_dispatch", "release"}, r.Event) &&
		!strings.HasPrefix(r.HeadBranch, queuePrefix) {
		return nil
	}
	// After a comment or a third workflow, the head is the default branch, whatever code is meant.
	if !strings.HasPrefix(r.Event, "pull_request") && r.Event != "merge_group" && r.Event != "push" {
		return &Pull{Fork: true, Indirect: true}
	}
	pull := &Pull{Fork: fork, Head: r.HeadSHA, Indirect: true}
	if !fork && len(r.PullRequests) == 1 {
		only := r.PullRequests[0]
		pull.Number = only.Number
		pull.Target = only.Base.Ref
		pull.Base = only.Base.SHA
	}
	return pull
}
