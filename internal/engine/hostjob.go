package engine

import (
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/pipeline"
)

const (
	hostImageRefusal = "`image: host` runs only on an agent that has opted in"
	// hostPlatform stands for whatever the agent's machine is.
	hostPlatform = "host"
)

func onHost(j *pipeline.Job) bool {
	return slices.ContainsFunc(j.Steps, func(step pipeline.Step) bool { return step.Image.Host && !step.Skip })
}

// hostConflict says what a job on the host asks for that only a container has, or is empty.
func hostConflict(j *pipeline.Job) string {
	if !onHost(j) {
		return ""
	}
	anyStep := func(has func(pipeline.Step) bool) bool {
		return slices.ContainsFunc(j.Steps, func(step pipeline.Step) bool { return !step.Skip && has(step) })
	}
	var conflicts []string
	for what, has := range map[string]bool{
		"services": len(j.Services) > 0, "caches": len(j.Caches) > 0, "`network: none`": j.NoNetwork, "resources": j.Resources != pipeline.Resources{},
		"devices": len(j.Devices) > 0, "`privileged`": j.Privileged != nil,
		"a build":              anyStep(func(s pipeline.Step) bool { return s.Build != nil }),
		"a user":               anyStep(func(s pipeline.Step) bool { return s.User != "" }),
		"steps in a container": anyStep(func(s pipeline.Step) bool { return s.Image.Ref != "" || s.Image.Job != "" }),
		"a workdir outside " + pipeline.Workspace: anyStep(func(s pipeline.Step) bool {
			return s.Workdir != "" && !strings.HasPrefix(s.Workdir+"/", pipeline.Workspace+"/")
		}),
	} {
		if has {
			conflicts = append(conflicts, what)
		}
	}
	if slices.Sort(conflicts); len(conflicts) == 0 {
		return ""
	}
	return "runs on the host, and so cannot have " + strings.Join(conflicts, ", ")
}
