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

// githubRun is the workflow run or check whose event has started this workflow.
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
	// If the payload cannot be read, its fields stay empty, and a pull request then counts as a fork's.
	var payload githubPayload
	data, _ := os.ReadFile(env("GITHUB_EVENT_PATH"))
	_ = json.Unmarshal(data, &payload)

	eventName := env("GITHUB_EVENT_NAME")
	build := Build{
		System:      GitHub,
		ID:          env("GITHUB_RUN_ID") + " " + env("GITHUB_RUN_ATTEMPT") + " " + env("GITHUB_JOB"),
		Commit:      env("GITHUB_SHA"),
		Event:       eventNamed(eventName),
		Before:      payload.Before,
		summaryPath: env("GITHUB_STEP_SUMMARY"),
	}
	build.setRef(env("GITHUB_REF"))
	if eventName == "release" && build.Tag != "" {
		build.Event = Tag
	}

	repository := cmp.Or(env("GITHUB_REPOSITORY"), payload.Repository.FullName)
	pull := payload.pull(eventName, repository)
	if pull == nil {
		return build
	}
	// The variables fill in what the payload lacks.
	pull.Target = cmp.Or(pull.Target, env("GITHUB_BASE_REF"))
	if build.Pull != nil {
		pull.Number = cmp.Or(pull.Number, build.Pull.Number)
	}
	build.Pull = pull
	return build
}

// pull returns the pull request whose code an event may run, or nil if the event has nothing to do with one.
func (p githubPayload) pull(event, repository string) *Pull {
	switch {
	case strings.HasPrefix(event, "pull_request"):
		request := p.PullRequest
		return &Pull{
			Number:   request.Number,
			Fork:     mayBeFork(request.Head.Repo.FullName, cmp.Or(request.Base.Repo.FullName, repository)),
			Target:   request.Base.Ref,
			Base:     request.Base.SHA,
			Head:     request.Head.SHA,
			Indirect: event == "pull_request_target",
		}
	case event == "merge_group":
		return &Pull{Target: strings.TrimPrefix(p.MergeGroup.BaseRef, "refs/heads/"), Base: p.MergeGroup.BaseSHA}
	case event == "issue_comment" && (p.Issue.PullRequest != nil || p.Issue.Number == 0):
		// Without a number, the payload was unreadable, and the comment may be on a pull request.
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

// eventsOnOwnCode lists the events of GitHub that do not come from a pull request.
var eventsOnOwnCode = []string{"push", "schedule", "workflow_dispatch", "release"}

// pull returns the pull request whose code the run had, or nil. It decides by the run's event, since the run's list
// of pull requests leaves out those of forks.
func (r githubRun) pull(repository string) *Pull {
	fork := mayBeFork(r.HeadRepository.FullName, repository)
	inMergeQueue := strings.HasPrefix(r.HeadBranch, queuePrefix)
	if !fork && !inMergeQueue && slices.Contains(eventsOnOwnCode, r.Event) {
		return nil
	}

	// If a comment or a third workflow started the run, its head is the default branch, whatever code is meant.
	headIsTheCode := strings.HasPrefix(r.Event, "pull_request") || r.Event == "merge_group" || r.Event == "push"
	if !headIsTheCode {
		return &Pull{Fork: true, Indirect: true}
	}

	pull := &Pull{Fork: fork, Head: r.HeadSHA, Indirect: true}
	if !fork && len(r.PullRequests) == 1 {
		request := r.PullRequests[0]
		pull.Number = request.Number
		pull.Target = request.Base.Ref
		pull.Base = request.Base.SHA
	}
	return pull
}
