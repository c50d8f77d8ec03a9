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
	events := map[string]Event{
		"IndividualCI":   Push,
		"BatchedCI":      Push,
		"Schedule":       Schedule,
		"ScheduleForced": Schedule,
	}
	b := Build{
		System:   Azure,
		ID:       env("BUILD_BUILDID") + " " + env("SYSTEM_JOBID") + " " + env("SYSTEM_JOBATTEMPT"),
		Commit:   env("BUILD_SOURCEVERSION"),
		Event:    cmp.Or(events[reason], Manual),
		Schedule: env("BUILD_CRONSCHEDULE_DISPLAYNAME"),
		summary:  env("AGENT_TEMPDIRECTORY"),
	}
	pull := func(name string) string { return env("SYSTEM_PULLREQUEST_" + name) }
	b.setRef(env("BUILD_SOURCEBRANCH"))
	if reason == "PullRequest" || pull("PULLREQUESTID") != "" {
		b.Pull = &Pull{
			// For a repository on GitHub, the id is not the number.
			Number: number(cmp.Or(pull("PULLREQUESTNUMBER"), pull("PULLREQUESTID"))),
			Fork:   !strings.EqualFold(pull("ISFORK"), "false"),
			Target: strings.TrimPrefix(pull("TARGETBRANCH"), "refs/heads/"),
			Head:   pull("SOURCECOMMITID"),
		}
	}
	return b
}
