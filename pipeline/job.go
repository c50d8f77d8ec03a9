package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const defaultTimeout = time.Hour

// jobDraft is a job whose keys are decoded, but whose steps have not yet inherited its settings.
type jobDraft struct {
	Job
	settings             stepSettings
	before, steps, after []stepDraft
}

// decodeJob decodes an instance, with expressions that read the given context. All three passes call it. A value
// that the context does not know yet is left blank, and the job is marked as Deferred.
func (d *decoder) decodeJob(inst *instance, context exprContext) *Job {
	d.exprContext = context
	d.matrix = inst.row
	d.setNeeds(inst)

	draft := jobDraft{Job: Job{Name: inst.name, Group: inst.group, Pos: inst.pos, Manual: inst.manual, instance: inst}}
	condition := inst.body.get("if")
	if condition != nil && d.decodeCondition(condition) == conditionFalse {
		draft.Skip = "its condition is false: " + shorten(condition.text)
		restore := d.hideRunValues()
		defer restore()
	}
	jobKeys.decode(d, inst.body, &draft)

	job := &draft.Job
	job.Env = slices.Concat(d.inheritedEnv(inst), job.Env)
	job.Timeout = cmp.Or(job.Timeout, defaultTimeout)
	steps := d.allSteps(&draft)
	for _, step := range steps {
		if step.Timeout > job.Timeout {
			d.warn(step.Pos, fmt.Sprintf("this step's timeout is longer than its job's, which is %s", job.Timeout),
				"raise the job's timeout too")
		}
		job.Steps = append(job.Steps, d.inheritSettings(step, &draft))
	}
	job.Needs = d.needs
	job.Deferred = d.neededPass > context.knownPass

	// Count the job towards the pipeline's size limit; see maxWeight. Its variables count once for each step, because
	// the engine copies them into every step.
	operations := len(steps)*len(job.Env) + len(job.Needs)
	d.addWeight(inst.pos, inst.body.weight+len(job.Env)+operations/operationsPerWeight)
	d.checkComplete(inst, &draft, steps)
	d.checkOutputsOutsideCaches(job)
	return job
}

// setNeeds finds the needs of an instance, so that its expressions can read them. Without `needs`, they are the jobs
// of the earlier stages.
func (d *decoder) setNeeds(inst *instance) {
	d.needs = d.stageNeeds[inst.stage]
	if needs := inst.body.get("needs"); needs != nil {
		d.needs = d.decodeNeeds(needs)
	}
	// Decoding `image: {job: NAME}` adds that job to the needs. It is done early here, since `if` may read the need.
	image := inst.body.get("image")
	if image != nil && image.kind == mapNode {
		d.decodeImage(image)
	}
}

// inheritedEnv returns the variables that a job's own `env` overrides: CI, the top-level `env`, and the matrix.
func (d *decoder) inheritedEnv(inst *instance) []Variable {
	env := []Variable{{Name: "CI", Value: "true"}}
	if d.topLevelEnv != nil {
		env = append(env, d.decodeVariables(d.topLevelEnv, "env")...)
	}
	for _, name := range inst.variables {
		env = append(env, Variable{Name: name, Value: inst.row[name]})
	}
	return env
}

// allSteps returns a job's steps in the order in which they run, cut off at maxSteps.
func (d *decoder) allSteps(job *jobDraft) []stepDraft {
	steps := slices.Concat(job.before, job.steps, job.after)
	if len(steps) > maxSteps {
		d.fail(steps[maxSteps].Pos, fmt.Sprintf("a job has at most %d steps", maxSteps),
			"join short steps into one script, or split the job")
		return steps[:maxSteps]
	}
	return steps
}

// checkComplete reports what a job lacks in order to run.
func (d *decoder) checkComplete(inst *instance, job *jobDraft, steps []stepDraft) {
	// What seems to be missing is probably in a misspelt key or template, which is reported already.
	body := inst.body
	if body.kind != mapNode || inst.lacksTemplate || jobKeys.hasUnknownKey(body) {
		return
	}

	hasWork := slices.ContainsFunc(workKeys, func(key string) bool { return body.get(key) != nil })
	if !hasWork {
		d.fail(inst.pos, fmt.Sprintf("job %q has nothing to run", inst.group),
			"add `run:` with a command, `steps:` or `build:`")
	}

	lacksImage := func(step stepDraft) bool { return step.Build == nil && step.settings.image == nil }
	needsImage := !hasWork || slices.ContainsFunc(steps, lacksImage)
	if needsImage && job.settings.image == nil {
		d.fail(inst.pos, fmt.Sprintf("job %q has no image", inst.group), "add `image:` here or under `defaults:`")
	}

	lacksInputs := func(step stepDraft) bool { return step.Inputs == nil }
	if len(job.Services) > 0 && len(steps) > 0 && !slices.ContainsFunc(steps, lacksInputs) {
		d.fail(job.Services[0].Pos, "services start before the first step without inputs, and this job has none", "")
	}
}

// checkPartialJob checks the keys of `defaults` or of a template on their own, without a job that inherits them.
func (d *decoder) checkPartialJob(body *node) {
	d.outsideJob(func() {
		jobKeys.decode(d, body, &jobDraft{})

		// These are the keys for which jobKeys has no decode function.
		if needs := body.get("needs"); needs != nil {
			d.decodeNeeds(needs)
		}
		if stage := body.get("stage"); stage != nil {
			d.decodeStage(stage)
		}
		if condition := body.get("if"); condition != nil {
			d.decodeCondition(condition)
		}
		if manual := body.get("manual"); manual != nil {
			d.decodeManual(manual)
		}
		if matrix := body.get("matrix"); matrix != nil {
			d.decodeMatrix(matrix)
		}
	})
}
