package inspect

import (
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/pipeline"
)

// HostJobRefusal tells the user why a job with `image: host` cannot run without a server.
const HostJobRefusal = "`image: host` runs only on an agent that has opted in"

// IsHostJob reports whether a step of the job runs directly on an agent's machine, in no container.
func IsHostJob(j *pipeline.Job) bool {
	return hasStep(j, func(step pipeline.Step) bool { return step.Image.Host })
}

// HostJobConflict names what a host job asks for that only a container can have, as a phrase that follows the job's
// name. It returns "" if there is no conflict, or if the job is not a host job.
func HostJobConflict(j *pipeline.Job) string {
	if !IsHostJob(j) {
		return ""
	}

	isBuild := func(step pipeline.Step) bool { return step.Build != nil }
	setsUser := func(step pipeline.Step) bool { return step.User != "" }
	isInContainer := func(step pipeline.Step) bool { return step.Image.Ref != "" || step.Image.Job != "" }
	leavesWorkspace := func(step pipeline.Step) bool {
		return step.Workdir != "" && !strings.HasPrefix(step.Workdir+"/", pipeline.Workspace+"/")
	}
	const workdirOutside = "a workdir outside " + pipeline.Workspace
	features := map[string]bool{
		"services":             len(j.Services) > 0,
		"caches":               len(j.Caches) > 0,
		"`network: none`":      j.NoNetwork,
		"resources":            j.Resources != pipeline.Resources{},
		"devices":              len(j.Devices) > 0,
		"`privileged`":         j.Privileged != nil,
		"a build":              hasStep(j, isBuild),
		"a user":               hasStep(j, setsUser),
		"steps in a container": hasStep(j, isInContainer),
		workdirOutside:         hasStep(j, leavesWorkspace),
	}

	var conflicts []string
	for feature, isUsed := range features {
		if isUsed {
			conflicts = append(conflicts, feature)
		}
	}
	if len(conflicts) == 0 {
		return ""
	}
	slices.Sort(conflicts)
	return "runs on the host, and so cannot have " + strings.Join(conflicts, ", ")
}

// hasStep reports whether a step that is not skipped matches.
func hasStep(j *pipeline.Job, matches func(pipeline.Step) bool) bool {
	return slices.ContainsFunc(j.Steps, func(step pipeline.Step) bool { return !step.Skip && matches(step) })
}
