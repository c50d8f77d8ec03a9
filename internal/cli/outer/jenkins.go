package outer

import (
	"cmp"
	"strings"
)

func jenkinsWorkspace(env Env) (string, bool) {
	// JENKINS_URL alone is also a setting of Jenkins's client.
	return env("WORKSPACE"), strings.HasPrefix(env("BUILD_TAG"), "jenkins-") ||
		env("JENKINS_URL") != "" && env("WORKSPACE") != ""
}

// readJenkins knows no schedule, as no variable tells what started a build.
func readJenkins(env Env) Build {
	b := Build{
		System: Jenkins, ID: env("BUILD_TAG"), Commit: env("GIT_COMMIT"), Before: env("GIT_PREVIOUS_SUCCESSFUL_COMMIT"),
		Event: Push, Branch: env("BRANCH_NAME"), Tag: env("TAG_NAME"),
	}
	// Outside a multibranch project there is only the git plugin's name, such as origin/main.
	if b.Branch == "" {
		name := strings.TrimPrefix(strings.TrimPrefix(env("GIT_BRANCH"), "refs/remotes/"), "origin/")
		if strings.HasPrefix(name, "refs/") {
			b.setRef(name)
		} else {
			b.Branch = name
		}
	}
	if id := env("CHANGE_ID"); id != "" {
		b.Pull = &Pull{Number: number(id), Fork: env("CHANGE_FORK") != "", Target: env("CHANGE_TARGET")}
	} else if id := cmp.Or(env("ghprbPullId"), env("gitlabMergeRequestIid"), env("GERRIT_CHANGE_NUMBER")); id != "" {
		// These are the plugins that trigger a plain job.
		b.Pull = &Pull{
			Number: number(id),
			Fork:   true,
			Target: cmp.Or(env("ghprbTargetBranch"), env("gitlabTargetBranch"), env("GERRIT_BRANCH")),
		}
	}
	return b
}
