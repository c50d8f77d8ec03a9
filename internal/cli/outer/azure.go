package outer

import (
	"cmp"
	"strings"
)

func azureWorkspace(env Env) (string, bool) {
	return cmp.Or(env("BUILD_REPOSITORY_LOCALPATH"), env("BUILD_SOURCESDIRECTORY")), isTrue(env("TF_BUILD"))
}

func readAzure(env Env) Build {
	reason := env("BUILD_REASON")
	build := Build{
		System:      Azure,
		ID:          env("BUILD_BUILDID") + " " + env("SYSTEM_JOBID") + " " + env("SYSTEM_JOBATTEMPT"),
		Commit:      env("BUILD_SOURCEVERSION"),
		Event:       azureEvent(reason),
		Schedule:    env("BUILD_CRONSCHEDULE_DISPLAYNAME"),
		summaryPath: env("AGENT_TEMPDIRECTORY"),
	}
	build.setRef(env("BUILD_SOURCEBRANCH"))

	pullID := env("SYSTEM_PULLREQUEST_PULLREQUESTID")
	if reason == "PullRequest" || pullID != "" {
		// For a repository on GitHub, the ID differs from the number, which has a variable of its own.
		number := env("SYSTEM_PULLREQUEST_PULLREQUESTNUMBER")
		build.Pull = &Pull{
			Number: parseNumber(cmp.Or(number, pullID)),
			Fork:   !strings.EqualFold(env("SYSTEM_PULLREQUEST_ISFORK"), "false"),
			Target: strings.TrimPrefix(env("SYSTEM_PULLREQUEST_TARGETBRANCH"), "refs/heads/"),
			Head:   env("SYSTEM_PULLREQUEST_SOURCECOMMITID"),
		}
	}
	return build
}

func azureEvent(reason string) Event {
	switch reason {
	case "IndividualCI", "BatchedCI":
		return Push
	case "Schedule", "ScheduleForced":
		return Schedule
	}
	return Manual
}
