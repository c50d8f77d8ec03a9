package outer

import (
	"cmp"
	"strings"
)

func jenkinsWorkspace(env Env) (string, bool) {
	workspace := env("WORKSPACE")
	// JENKINS_URL alone proves nothing, since it is also a setting of Jenkins's command-line client.
	inside := strings.HasPrefix(env("BUILD_TAG"), "jenkins-") || env("JENKINS_URL") != "" && workspace != ""
	return workspace, inside
}

// readJenkins never gives the events Schedule and Manual, as no variable of Jenkins tells what started a build.
func readJenkins(env Env) Build {
	build := Build{
		System: Jenkins,
		ID:     env("BUILD_TAG"),
		Commit: env("GIT_COMMIT"),
		Event:  Push,
		Branch: env("BRANCH_NAME"),
		Tag:    env("TAG_NAME"),
		Before: env("GIT_PREVIOUS_SUCCESSFUL_COMMIT"),
	}

	// Outside a multibranch project, only the git plugin names the branch, in a form such as origin/main.
	if build.Branch == "" {
		name := strings.TrimPrefix(env("GIT_BRANCH"), "refs/remotes/")
		name = strings.TrimPrefix(name, "origin/")
		if strings.HasPrefix(name, "refs/") {
			build.setRef(name)
		} else {
			build.Branch = name
		}
	}

	if pull := jenkinsPull(env); pull != nil {
		build.Pull = pull
	}
	return build
}

// jenkinsPull returns the pull request that a multibranch project or a trigger plugin names, or nil.
func jenkinsPull(env Env) *Pull {
	if id := env("CHANGE_ID"); id != "" {
		return &Pull{Number: parseNumber(id), Fork: env("CHANGE_FORK") != "", Target: env("CHANGE_TARGET")}
	}

	// These variables come from the plugins with which GitHub, GitLab and Gerrit trigger a plain job.
	id := cmp.Or(env("ghprbPullId"), env("gitlabMergeRequestIid"), env("GERRIT_CHANGE_NUMBER"))
	if id == "" {
		return nil
	}
	target := cmp.Or(env("ghprbTargetBranch"), env("gitlabTargetBranch"), env("GERRIT_BRANCH"))
	return &Pull{Number: parseNumber(id), Fork: true, Target: target}
}
