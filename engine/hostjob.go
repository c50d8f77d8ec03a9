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

// CheckHostJobs returns what the jobs with `image: host` ask for that no agent gives such a job.
func CheckHostJobs(jobs []*pipeline.Job) pipeline.Problems {
	var problems pipeline.Problems
	for _, j := range jobs {
		if j.Skip != "" || !onHost(j) {
			continue
		}
		// Conditions that only a run decides may leave either the host's steps or the containers'.
		mayBeContained := j.Deferred &&
			slices.ContainsFunc(j.Steps, func(s pipeline.Step) bool { return !s.Image.Host })
		for _, problem := range append(CheckFleet([]*pipeline.Job{j}), checkHostSecrets(j)...) {
			problem.Warning = problem.Warning || mayBeContained
			if problem.Fix == "" {
				problem.Fix = "remove that, or set it to null where the job inherits it"
			}
			problems = append(problems, problem)
		}
	}
	return problems
}

// checkHostSecrets finds the secrets whose files would fail a step on the host.
func checkHostSecrets(j *pipeline.Job) pipeline.Problems {
	var problems pipeline.Problems
	for _, step := range j.Steps {
		for _, secret := range step.Secrets {
			isOutside := secret.File != "" && !strings.HasPrefix(secret.File, pipeline.Workspace+"/")
			if isOutside && step.Image.Host && !step.Skip {
				problems = append(problems, pipeline.Problem{
					Pos:     secret.Pos,
					Warning: secret.Optional,
					Message: "a step on the host cannot have a secret's file outside " + pipeline.Workspace,
					Fix:     "give `file` a relative path, or pass the secret as a variable with `env`",
				})
			}
		}
	}
	return problems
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
		"services":             len(j.Services) > 0,
		"caches":               len(j.Caches) > 0,
		"`network: none`":      j.NoNetwork,
		"resources":            j.Resources != pipeline.Resources{},
		"devices":              len(j.Devices) > 0,
		"`privileged`":         j.Privileged != nil,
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
	slices.Sort(conflicts)
	if len(conflicts) == 0 {
		return ""
	}
	return "runs on the host, and so cannot have " + strings.Join(conflicts, ", ")
}
