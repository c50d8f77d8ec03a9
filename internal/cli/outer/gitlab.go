package outer

import "cmp"

func gitlabWorkspace(env Env) (string, bool) {
	// Any value of GITLAB_CI counts, since the tool gitlab-ci-local sets it to false.
	return env("CI_PROJECT_DIR"), env("GITLAB_CI") != ""
}

func readGitLab(env Env) Build {
	source := env("CI_PIPELINE_SOURCE")
	return Build{
		System:   GitLab,
		ID:       env("CI_JOB_ID"),
		Commit:   env("CI_COMMIT_SHA"),
		Event:    eventNamed(source),
		Branch:   env("CI_COMMIT_BRANCH"),
		Tag:      env("CI_COMMIT_TAG"),
		Schedule: env("CI_PIPELINE_SCHEDULE_DESCRIPTION"),
		Before:   env("CI_COMMIT_BEFORE_SHA"),
		Pull:     gitlabPull(env, source),
	}
}

// gitlabPull returns the merge request of a pipeline, or its pull request on another forge, or nil.
func gitlabPull(env Env, source string) *Pull {
	merge := func(name string) string { return env("CI_MERGE_REQUEST_" + name) }
	external := func(name string) string { return env("CI_EXTERNAL_PULL_REQUEST_" + name) }

	// A child pipeline has another source than its parent, but inherits the variables of the parent's request.
	switch {
	case source == "merge_request_event" || merge("IID") != "":
		return &Pull{
			Number: parseNumber(merge("IID")),
			Fork:   mayBeFork(merge("SOURCE_PROJECT_ID"), merge("PROJECT_ID")),
			Target: merge("TARGET_BRANCH_NAME"),
			Base:   cmp.Or(merge("TARGET_BRANCH_SHA"), merge("DIFF_BASE_SHA")),
			Head:   merge("SOURCE_BRANCH_SHA"),
		}
	case source == "external_pull_request_event" || external("IID") != "":
		return &Pull{
			Number: parseNumber(external("IID")),
			Fork:   mayBeFork(external("SOURCE_REPOSITORY"), external("TARGET_REPOSITORY")),
			Target: external("TARGET_BRANCH_NAME"),
			Base:   external("TARGET_BRANCH_SHA"),
			Head:   external("SOURCE_BRANCH_SHA"),
		}
	}
	return nil
}
