package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// spec resolves a job whose needs have their results.
func (r *run) spec(j *jobRun) *job.Spec {
	spec := &job.Spec{
		Name:      j.Name,
		Sandbox:   job.Sandbox{Image: j.image.Digest, Platform: j.image.platform, NoNetwork: j.NoNetwork},
		Artifacts: values(j.Artifacts),
		Timeout:   j.Timeout,
	}
	for _, mount := range j.Caches {
		spec.Sandbox.Caches = append(spec.Sandbox.Caches, job.Cache{Name: mount.Name, Path: mount.Path, Locked: mount.Locked})
	}
	for _, report := range j.Reports {
		spec.Reports = append(spec.Reports, job.Report{Kind: string(report.Kind), Globs: values(report.Globs)})
	}
	for i, planned := range j.Steps {
		step := job.Step{
			Name:       planned.Name,
			Source:     j.sources[i].digest,
			Run:        planned.Run,
			Shell:      planned.Shell,
			Env:        environment(j.image.Config.Env, j.Env, planned.Env),
			Workdir:    planned.Workdir,
			User:       cmp.Or(planned.User, j.image.Config.User),
			Timeout:    planned.Timeout,
			AlwaysRuns: planned.Reuse.Never,
			MaxAge:     planned.Reuse.MaxAge,
		}
		if i == restStep(j.Job) {
			step.Artifacts = r.handovers(j)
		}
		for _, s := range planned.Secrets {
			if _, given := r.Secrets[s.Name]; given {
				step.Secrets = append(step.Secrets, job.Secret{Name: s.Name, Env: s.Env, File: s.File})
				delete(step.Env, s.Env)
			}
		}
		spec.Steps = append(spec.Steps, step)
	}
	return spec
}

// restStep returns the index of the step with which the rest of the source and
// all artifacts arrive, or -1.
func restStep(j *pipeline.Job) int {
	return slices.IndexFunc(j.Steps, func(step pipeline.Step) bool { return step.Inputs == nil })
}

func environment(image []string, layers ...[]pipeline.Variable) map[string]string {
	env := map[string]string{}
	for _, variable := range image {
		if name, value, _ := strings.Cut(variable, "="); name != "" {
			env[name] = value
		}
	}
	for _, layer := range layers {
		for _, variable := range layer {
			if env[variable.Name] = variable.Value; variable.Unset {
				delete(env, variable.Name)
			}
		}
	}
	return env
}
