package outer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These are the variables of each system. The first three end with the variable that names the event.
const (
	github = "GITHUB_ACTIONS=true GITHUB_WORKSPACE=@ GITHUB_REPOSITORY=team/shop GITHUB_REF=refs/heads/main " +
		"GITHUB_EVENT_NAME="
	gitlab  = "GITLAB_CI=true CI_PROJECT_DIR=@ CI_PIPELINE_SOURCE="
	azure   = "TF_BUILD=True BUILD_SOURCESDIRECTORY=@ SYSTEM_PULLREQUEST_ISFORK=False BUILD_REASON="
	jenkins = "BUILD_TAG=jenkins-shop-1 WORKSPACE=@ "
)

// These are repositories, as GitHub's payloads name them.
const (
	own     = `{"full_name": "team/shop"}`
	foreign = `{"full_name": "stranger/shop"}`
)

// environment makes a workspace with GitHub's payload in it. It returns the variables, in which the workspace has
// replaced each "@".
func environment(t *testing.T, variables, payload string) (env Env, workspace string) {
	workspace, _ = filepath.EvalSymlinks(t.TempDir())
	values := map[string]string{"GITHUB_EVENT_PATH": filepath.Join(workspace, "event.json")}
	if err := os.WriteFile(values["GITHUB_EVENT_PATH"], []byte(payload), 0o644); err != nil {
		t.Fatal(err)
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = strings.ReplaceAll(value, "@", workspace)
	}
	return func(name string) string { return values[name] }, workspace
}

func pullFrom(repository string) string {
	return `{"pull_request": {"number": 7, "head": {"sha": "h", "repo": ` +
		repository + `}, "base": {"ref": "main", "sha": "b"}}}`
}

func runOf(event, repository string) string {
	return fmt.Sprintf(`{"workflow_run": {"event": %q, "head_sha": "h", "head_repository": %s}}`, event, repository)
}

// describe returns a build as "EVENT BRANCH SCHEDULE #TAG since BEFORE {PULL}", without the parts that are empty.
func describe(build *Build) string {
	text := fmt.Sprintf("%s %s %s", build.Event, build.Branch, build.Schedule)
	if build.Tag != "" {
		text += " #" + build.Tag
	}
	if build.Before != "" {
		text += " since " + build.Before
	}
	if build.Pull != nil {
		text += fmt.Sprint(" ", *build.Pull)
	}
	return strings.Join(strings.Fields(text), " ")
}

func TestFind(t *testing.T) {
	for _, c := range []struct{ variables, payload, want string }{
		{github + "push", `{"before": "b"}`, "push main since b"},
		{github + "push", `{"before": "0000"}`, "push main"},
		{github + "push GITHUB_REF=refs/tags/v1/a", `{"before": "b"}`, "tag #v1/a"},
		{github + "release GITHUB_REF=refs/tags/v1", "", "tag #v1"},
		{github + "schedule", "", "schedule main"},
		{github + "workflow_dispatch", "", "manual main"},
		{github + "pull_request", pullFrom(own), "pull_request {7 false main b h false}"},
		{github + "pull_request_review_comment", pullFrom(foreign), "pull_request {7 true main b h false}"},
		{github + "pull_request_target", pullFrom("null"), "pull_request {7 true main b h true}"},
		{
			github + "pull_request GITHUB_REF=refs/pull/8/merge GITHUB_BASE_REF=dev", "damaged",
			"pull_request {8 true dev false}",
		},
		{
			github + "merge_group GITHUB_REF=refs/heads/gh-readonly-queue/a/b/pr-9-c",
			`{"merge_group": {"base_sha": "b"}}`, "pull_request {9 false a/b b false}",
		},
		{github + "push GITHUB_REF=refs/heads/gh-readonly-queue/main/pr-9-c", "", "pull_request {9 false main false}"},
		{github + "issue_comment", `{"issue": {"number": 7, "pull_request": {}}}`, "pull_request {7 true true}"},
		{github + "issue_comment", `{"issue": {"number": 7}}`, "manual main"},
		{github + "issue_comment", "", "pull_request {0 true true}"},
		{github + "workflow_run", runOf("push", own), "manual main"},
		{github + "workflow_run", runOf("push", foreign), "pull_request {0 true h true}"},
		{github + "workflow_run", runOf("pull_request", own), "pull_request {0 false h true}"},
		{github + "workflow_run", runOf("workflow_run", own), "pull_request {0 true true}"},
		{github + "check_suite", "{}", "pull_request {0 true true}"},

		{gitlab + "push CI_COMMIT_BRANCH=main CI_COMMIT_BEFORE_SHA=b", "", "push main since b"},
		{gitlab + "push CI_COMMIT_TAG=v1", "", "tag #v1"},
		{
			gitlab + "schedule CI_COMMIT_BRANCH=main CI_PIPELINE_SCHEDULE_DESCRIPTION=nightly", "",
			"schedule main nightly",
		},
		{gitlab + "web CI_COMMIT_TAG=v1", "", "manual #v1"},
		{
			gitlab + "parent_pipeline CI_MERGE_REQUEST_IID=7 CI_MERGE_REQUEST_PROJECT_ID=1 " +
				"CI_MERGE_REQUEST_SOURCE_PROJECT_ID=1 CI_MERGE_REQUEST_DIFF_BASE_SHA=b",
			"", "pull_request {7 false b false}",
		},
		{
			gitlab + "merge_request_event CI_MERGE_REQUEST_PROJECT_ID=1 CI_MERGE_REQUEST_SOURCE_PROJECT_ID=2 " +
				"CI_MERGE_REQUEST_DIFF_BASE_SHA=b CI_MERGE_REQUEST_TARGET_BRANCH_SHA=t",
			"", "pull_request {0 true t false}",
		},
		{
			gitlab + "external_pull_request_event CI_COMMIT_BRANCH=main CI_EXTERNAL_PULL_REQUEST_IID=7", "",
			"pull_request {7 true false}",
		},

		{azure + "BatchedCI BUILD_SOURCEBRANCH=refs/heads/fix/a", "", "push fix/a"},
		{azure + "IndividualCI BUILD_SOURCEBRANCH=refs/tags/v1", "", "tag #v1"},
		{azure + "Manual BUILD_SOURCEBRANCH=refs/pull/7/merge", "", "pull_request {7 true false}"},
		{
			azure + "PullRequest SYSTEM_PULLREQUEST_PULLREQUESTID=99 SYSTEM_PULLREQUEST_PULLREQUESTNUMBER=7 " +
				"SYSTEM_PULLREQUEST_TARGETBRANCH=refs/heads/main",
			"", "pull_request {7 false main false}",
		},
		{
			azure + "PullRequest SYSTEM_PULLREQUEST_PULLREQUESTID=7 SYSTEM_PULLREQUEST_ISFORK=True", "",
			"pull_request {7 true false}",
		},

		{jenkins + "BRANCH_NAME=main GIT_PREVIOUS_SUCCESSFUL_COMMIT=b", "", "push main since b"},
		{jenkins + "GIT_BRANCH=origin/fix/a", "", "push fix/a"},
		{jenkins + "BRANCH_NAME=v1 TAG_NAME=v1", "", "tag #v1"},
		{jenkins + "BRANCH_NAME=PR-7 CHANGE_ID=7 CHANGE_TARGET=main", "", "pull_request {7 false main false}"},
		{jenkins + "CHANGE_ID=7 CHANGE_FORK=stranger", "", "pull_request {7 true false}"},
		{jenkins + "GIT_BRANCH=main ghprbPullId=7", "", "pull_request {7 true false}"},
	} {
		env, workspace := environment(t, c.variables, c.payload)
		got := describe(Find(env, filepath.Join(workspace, "project")))
		if got != c.want {
			t.Errorf("%s %s:\n got %s\nwant %s", c.variables, c.payload, got, c.want)
		}
		if !Present(env) || Find(env, workspace+"-other") != nil {
			t.Errorf("%s: another folder must be guarded, and be no part of the build", c.variables)
		}
	}
	if env, _ := environment(t, "CI=true JENKINS_URL=https://ci.example.com", ""); Present(env) {
		t.Error("a client of Jenkins counts as a build")
	}
}

// FuzzGitHubPayload checks that no payload or ref makes a pull request count as a branch or a tag, and that a pull
// request counts as a fork's unless the payload names its repository.
func FuzzGitHubPayload(f *testing.F) {
	f.Add(pullFrom(own), "refs/pull/7/merge")
	f.Add(runOf("pull_request", foreign), "refs/heads/gh-readonly-queue/pr-")
	f.Fuzz(func(t *testing.T, payload, ref string) {
		env, workspace := environment(t, github+"pull_request_target", payload)
		envWithRef := func(name string) string {
			if name == "GITHUB_REF" {
				return ref
			}
			return env(name)
		}
		build := Find(envWithRef, workspace)

		mayNameRepository := strings.Contains(strings.ToLower(payload), "name") || strings.Contains(payload, `\u`)
		if build.Event != PullRequest || build.Branch+build.Tag != "" || !build.Pull.Fork && !mayNameRepository {
			t.Errorf("got %+v, %+v", build, build.Pull)
		}
	})
}
