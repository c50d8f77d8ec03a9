package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/pipeline"
)

// CheckFleet returns what the jobs ask for that no agent of a server can give them.
func CheckFleet(jobs []*pipeline.Job) pipeline.Problems {
	var problems pipeline.Problems
	for _, j := range jobs {
		if j.Skip == "" {
			problems = append(problems, checkOnAgent(j)...)
		}
	}
	return problems
}

func checkOnAgent(j *pipeline.Job) pipeline.Problems {
	var problems pipeline.Problems
	if j.SSH != nil {
		problems = append(problems, pipeline.Problem{
			Pos:     *j.SSH,
			Message: "an SSH agent cannot be forwarded through a server",
			Fix:     "pass a key as a secret",
		})
	}
	if conflict := inspect.HostJobConflict(j); conflict != "" {
		problems = append(problems, pipeline.Problem{Pos: j.Pos, Message: fmt.Sprintf("job %s %s", j.Name, conflict)})
	}
	return problems
}

// CheckHostJobs returns what the jobs with `image: host` ask for that no agent can give such a job.
func CheckHostJobs(jobs []*pipeline.Job) pipeline.Problems {
	isInContainer := func(step pipeline.Step) bool { return !step.Image.Host }

	var problems pipeline.Problems
	for _, j := range jobs {
		if j.Skip != "" || !inspect.IsHostJob(j) {
			continue
		}
		// Conditions that only a run decides may skip all of the job's steps on the host, which ends the problem.
		mayBeNoHostJob := j.Deferred && slices.ContainsFunc(j.Steps, isInContainer)
		for _, problem := range slices.Concat(checkOnAgent(j), checkHostSecrets(j)) {
			problem.Warning = problem.Warning || mayBeNoHostJob
			if problem.Fix == "" {
				problem.Fix = "remove that, or set it to null where the job inherits it"
			}
			problems = append(problems, problem)
		}
	}
	return problems
}

// checkHostSecrets finds the secrets that a step on the host would have to get as a file outside its workspace.
func checkHostSecrets(j *pipeline.Job) pipeline.Problems {
	var problems pipeline.Problems
	for _, step := range j.Steps {
		if step.Skip || !step.Image.Host {
			continue
		}
		for _, secret := range step.Secrets {
			if secret.File == "" || strings.HasPrefix(secret.File, pipeline.Workspace+"/") {
				continue
			}
			problems = append(problems, pipeline.Problem{
				Pos:     secret.Pos,
				Warning: secret.Optional,
				Message: "a step on the host cannot have a secret's file outside " + pipeline.Workspace,
				Fix:     "give `file` a relative path, or pass the secret as a variable with `env`",
			})
		}
	}
	return problems
}
