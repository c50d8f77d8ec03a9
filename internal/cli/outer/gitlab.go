package outer

import "cmp"

func gitlabWorkspace(env Env) (string, bool) {
	// gitlab-ci-local sets GITLAB_CI to false.
	return env("CI_PROJECT_DIR"), env("GITLAB_CI") != ""
}

func readGitLab(env Env) Build {
	source := env("CI_PIPELINE_SOURCE")
	b := Build{
		System: GitLab, ID: env("CI_JOB_ID"), Commit: env("CI_COMMIT_SHA"), Before: env("CI_COMMIT_BEFORE_SHA"),
		Branch: env("CI_COMMIT_BRANCH"), Tag: env("CI_COMMIT_TAG"), Schedule: env("CI_PIPELINE_SCHEDULE_DESCRIPTION"),
		Event: cmp.Or(map[string]Event{"push": Push, "schedule": Schedule}[source], Manual),
	}
	// A child pipeline has another source, but the variables of its parent's merge request.
	merge := func(name string) string { return env("CI_MERGE_REQUEST_" + name) }
	external := func(name string) string { return env("CI_EXTERNAL_PULL_REQUEST_" + name) }
	switch {
	case source == "merge_request_event" || merge("IID") != "":
		b.Pull = &Pull{
			Number: number(merge("IID")),
			Fork:   differ(merge("SOURCE_PROJECT_ID"), merge("PROJECT_ID")),
			Target: merge("TARGET_BRANCH_NAME"),
			Base:   cmp.Or(merge("TARGET_BRANCH_SHA"), merge("DIFF_BASE_SHA")),
			Head:   merge("SOURCE_BRANCH_SHA"),
		}
	case source == "external_pull_request_event" || external("IID") != "":
		b.Pull = &Pull{
			Number: number(external("IID")),
			Fork:   differ(external("SOURCE_REPOSITORY"), external("TARGET_REPOSITORY")),
			Target: external("TARGET_BRANCH_NAME"),
			Base:   external("TARGET_BRANCH_SHA"),
			Head:   external("SOURCE_BRANCH_SHA"),
		}
	}
	return b
}
