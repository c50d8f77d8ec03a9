package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxSteps keeps a job's layers within what an overlay mount can stack.
const maxSteps = 128

// stepDraft is a step whose keys are decoded, but which has not yet inherited its job's settings.
type stepDraft struct {
	Step
	settings stepSettings
}

// stepContext is what a step gets from the place where it is listed. The zero value is for a job's own steps.
type stepContext struct {
	// inAfter is true for a step under `after`.
	inAfter bool

	// templates names the templates that have brought the step in, outermost first. The fields below are set only if
	// there is such a template.
	templates []string
	// defaults holds the keys that the templates set for all their steps. The step's own keys override them.
	defaults *node
	// overrides holds the keys that stand beside each `uses`. They override the step's own keys.
	overrides *node
	// conditions holds the `if` of each template and of each `uses`. The step is skipped if any is false.
	conditions []*node
}

// decodeSteps reads the value of the key run, steps, before or after.
func (d *decoder) decodeSteps(value *node, key string, context stepContext) []stepDraft {
	if key == "run" && value.kind != textNode {
		// decodeScript reports the mistake. The blank step prevents a follow-up error about missing steps.
		d.decodeScript(value, key)
		return []stepDraft{{Step: Step{Pos: value.pos}}}
	}
	items := value.asList()
	if key == "steps" && len(items) == 0 {
		d.fail(value.pos, "steps is empty", "add at least one command")
	}
	if key == "after" {
		context.inAfter = true
	}

	var steps []stepDraft
	for _, item := range items {
		if len(steps) > maxSteps {
			// allSteps reports the excess, once for the whole job.
			break
		}
		if item.get("uses") != nil {
			steps = append(steps, d.decodeTemplateSteps(item, context)...)
		} else {
			steps = append(steps, d.decodeStep(item, context))
		}
	}
	return steps
}

// decodeStep reads a step without `uses`: a script, or a mapping of stepKeys.
func (d *decoder) decodeStep(value *node, context stepContext) stepDraft {
	step := stepDraft{Step: Step{Pos: value.pos}}
	keys := d.stepMapping(value)
	if keys == nil {
		return step
	}
	if len(context.templates) > 0 {
		keys = overlay(overlay(context.defaults, keys), context.overrides)
	}

	for _, condition := range appendCondition(context.conditions, keys) {
		if d.decodeCondition(condition) == conditionFalse {
			step.Skip = true
			restore := d.hideRunValues()
			defer restore()
		}
	}
	if context.inAfter {
		step.When = WhenAlways
	}
	stepKeys.decode(d, keys, &step)
	return step
}

// stepMapping returns a step in its long form, in which a script is {run: SCRIPT}. It returns nil for a list or a null.
func (d *decoder) stepMapping(value *node) *node {
	switch value.kind {
	case textNode:
		key := &node{kind: textNode, pos: value.pos, text: "run"}
		return &node{kind: mapNode, pos: value.pos, pairs: []keyValue{{key: key, value: value}}}
	case mapNode:
		d.checkNoArguments(value)
		// An unknown key is probably a misspelt `run`, and is reported as such.
		if value.get("run") == nil && !stepKeys.hasUnknownKey(value) {
			d.fail(value.pos, "this step has nothing to run", "add `run:` with a command, or `uses:`")
		}
		return value
	default:
		d.failType(value, "a step", "a command or a mapping", "put quotes around a command that starts with [")
		return nil
	}
}

// appendCondition returns the conditions followed by a mapping's `if`, if it has one. It does not change conditions.
func appendCondition(conditions []*node, mapping *node) []*node {
	condition := mapping.get("if")
	if condition == nil {
		return conditions
	}
	return append(slices.Clip(conditions), condition)
}

// inheritSettings completes a step with the settings of its job.
func (d *decoder) inheritSettings(draft stepDraft, job *jobDraft) Step {
	own := draft.settings
	inherited := job.settings

	step := draft.Step
	step.Name = shorten(cmp.Or(step.Name, step.Run))
	step.Secrets = d.mergeSecrets(inherited.secrets, own.secrets)
	step.Workdir = cmp.Or(own.workdir, inherited.workdir, Workspace)
	step.User = cmp.Or(own.user, inherited.user)
	step.Shell = own.shell
	if step.Shell == nil {
		step.Shell = inherited.shell
	}
	image := cmp.Or(own.image, inherited.image)
	if image != nil && step.Build == nil {
		step.Image = *image
	}

	d.warnOfIdleStep(&step)
	step.Reuse = d.decideReuse(&step, own.reuse, job)
	return step
}

// decodeScript reads a script for a shell. Expressions are never filled into a script, so that no value becomes code.
func (d *decoder) decodeScript(value *node, what string) string {
	if value.kind == listNode {
		d.failType(value, what, "one script", "use `steps:` for a list of commands, or `run: |` for several lines")
		return ""
	}
	script, ok := d.decodeLiteral(value, what)
	if !ok {
		return ""
	}

	switch {
	case strings.TrimSpace(script) == "":
		d.fail(value.pos, what+" is empty", "")
	case len(script) > maxArgumentSize:
		d.fail(value.pos, "this script is longer than 100 KiB", "move it into a file, and run that")
	case hasExpression(script):
		d.warn(value.pos, "`${{ }}` is not expanded in "+what+", which is plain shell",
			`pass the value as a variable: env: {NAME: "${{ … }}"}, and use "$NAME"`)
	}
	return script
}

// userPattern matches USER or USER:GROUP, where each is a name or a number.
var userPattern = regexp.MustCompile(`^[\w.-]+\$?(:[\w.-]+)?$`)

func (d *decoder) decodeUser(value *node) string {
	user, ok := d.decodeNonBlank(value, "user")
	if ok && (!userPattern.MatchString(user) || user[0] == '-') {
		d.fail(value.pos, fmt.Sprintf("%q is not a user", user),
			"write a name or number, with :GROUP after it if needed")
	}
	return user
}
