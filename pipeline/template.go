package pipeline

import (
	"fmt"
	"maps"
	"slices"
)

// maxTemplateDepth is how many templates may use one another in a row.
const maxTemplateDepth = 16

// template is an entry of `templates`: the keys of a job, whose values may read parameters as args.NAME.
type template struct {
	body   *node
	params map[string]*parameter
	// used is true once a `uses` has named the template.
	used bool
}

// argument is what one use of a template gives for one of its parameters. It is evaluated where it is read, because
// it may depend on the job's instance.
type argument struct {
	parameter *parameter
	// value comes from `with`, or is the parameter's default. It is nil where a template is checked on its own.
	value *node
}

// setTemplates reads the entries of `templates`. Their bodies are decoded only where they are used.
func (d *decoder) setTemplates(entries []keyValue) {
	d.templates = map[string]*template{}
	for _, entry := range entries {
		params := d.decodeParameters(entry.value.get("params"))
		if entry.value.kind != nullNode {
			d.decodePairs(entry.value, "a template")
		}
		// A template that is no mapping counts as an empty one.
		body := entry.value.without("params")
		body.kind = mapNode

		name := d.decodeName(entry.key, "a template's name")
		d.templates[name] = &template{body: body, params: params}
	}
}

// expandTemplate returns a job's keys laid over those of the template that it uses, if any. The chain names the
// templates that have led to this job body. The boolean is false if a template could not be applied because of a
// mistake.
func (d *decoder) expandTemplate(body *node, chain []string) (*node, bool) {
	if body.get("uses") == nil {
		d.checkNoArguments(body)
		return body, true
	}
	inherited, _, ok := d.useTemplate(body, chain)
	return d.extendJob(inherited, body.without("uses", "with")), ok
}

// checkNoArguments reports a `with` in a job or step that has no `uses`.
func (d *decoder) checkNoArguments(mapping *node) {
	if with := mapping.get("with"); with != nil {
		d.fail(with.pos, "with gives arguments to a template, but there is no `uses`", "")
		d.decodePairs(with, "with")
	}
}

// useTemplate returns the keys of the template that a job or step names in `uses`, with the arguments of its `with`,
// and laid over the templates that it uses in turn. It also returns the chain with that template added.
func (d *decoder) useTemplate(caller *node, chain []string) (body *node, longerChain []string, ok bool) {
	uses := caller.get("uses")
	name, ok := d.decodeTemplateName(uses, chain)
	// The template is copied, which takes more memory than reading it, so it counts twice towards maxWeight.
	if !ok || !d.addWeight(uses.pos, 2*d.templates[name].body.weight) {
		return &node{kind: mapNode, pos: caller.pos}, chain, false
	}

	used := d.templates[name]
	used.used = true
	longerChain = slices.Concat(chain, []string{name})
	args := d.decodeArguments(caller, name)
	body, ok = d.expandTemplate(used.body.withArguments(args, &uses.pos), longerChain)
	return body, longerChain, ok
}

// decodeTemplateName reads the value of `uses`, and checks that it names a template that can be added to the chain.
func (d *decoder) decodeTemplateName(uses *node, chain []string) (string, bool) {
	name, ok := d.decodeLiteral(uses, "uses")
	if !ok {
		return "", false
	}

	switch {
	case d.templates[name] == nil:
		names := slices.Sorted(maps.Keys(d.templates))
		d.fail(uses.pos, fmt.Sprintf("there is no template %q", name), suggest(name, names))
	case slices.Contains(chain, name):
		d.fail(uses.pos, "templates use each other in a cycle: "+describeCycle(chain, name), "")
	case len(chain) == maxTemplateDepth:
		d.fail(uses.pos, fmt.Sprintf("templates are nested more than %d deep", maxTemplateDepth), "")
	default:
		return name, true
	}
	return "", false
}

// decodeArguments returns an argument for each parameter of a template, from the caller's `with` or the default.
func (d *decoder) decodeArguments(caller *node, templateName string) map[string]argument {
	params := d.templates[templateName].params
	args := make(map[string]argument, len(params))
	for name, param := range params {
		args[name] = argument{parameter: param, value: param.defaultValue}
	}

	var given []keyValue
	if with := caller.get("with"); with != nil {
		given = d.decodePairs(with, "with")
	}
	for _, pair := range given {
		name := pair.key.text
		if params[name] == nil {
			d.fail(pair.key.pos, fmt.Sprintf("template %q has no parameter %q", templateName, name),
				suggest(name, slices.Sorted(maps.Keys(params))))
		} else if pair.value.kind != nullNode {
			args[name] = argument{parameter: params[name], value: pair.value}
		}
	}

	for name, arg := range args {
		if arg.value == nil {
			d.fail(caller.get("uses").pos, fmt.Sprintf("template %q needs a value for %s", templateName, name),
				fmt.Sprintf("add `with: {%s: …}`", name))
			continue
		}
		// An argument is checked even if nothing reads it.
		d.outsideJob(func() { d.evaluateArgument(arg) })
	}
	return args
}

func (d *decoder) evaluateArgument(arg argument) exprValue {
	// Without counting this towards maxWeight, arguments that each read several others would take exponential time.
	if arg.value == nil || !d.addWeight(arg.value.pos, 1+len(arg.value.text)/bytesPerWeight) {
		return arg.parameter.unknownValue()
	}
	text, ok := d.decodeText(arg.value, "the argument "+arg.parameter.name)
	if !ok {
		return arg.parameter.unknownValue()
	}
	return d.parameterValue(arg.parameter, text, arg.value.pos)
}

// checkUnusedTemplates checks each template that no job has used. Checking one template may use another.
func (d *decoder) checkUnusedTemplates() {
	for _, name := range slices.Sorted(maps.Keys(d.templates)) {
		unused := d.templates[name]
		if unused.used || !d.addWeight(unused.body.pos, unused.body.weight) {
			continue
		}

		args := map[string]argument{}
		for paramName, param := range unused.params {
			args[paramName] = argument{parameter: param}
		}
		// Extending an empty job checks that the template has only one of workKeys.
		body := d.extendJob(&node{kind: mapNode}, unused.body.withArguments(args, nil))
		body, _ = d.expandTemplate(body, []string{name})
		d.checkPartialJob(body)
	}
}

var (
	// keysForTemplateSteps are the keys that a template which is used as a step sets for all its steps.
	keysForTemplateSteps = []string{
		"image", "env", "secrets", "reuse", "workdir", "user", "shell", "timeout", "retries", "allow-failure", "when",
		"inputs",
	}
	// stepListKeys are the keys that hold steps, in the order in which those steps run.
	stepListKeys = []string{"before", "run", "steps", "after"}
)

// decodeTemplateSteps returns the steps of the template that a step names in `uses`. Each of them gets the keys that
// the template sets for all its steps, then its own keys, and last the keys that stand beside `uses`.
func (d *decoder) decodeTemplateSteps(caller *node, outer stepContext) []stepDraft {
	if run := caller.get("run"); run != nil {
		d.fail(run.pos, "a step has either run or uses, not both", "")
	}
	body, chain, ok := d.useTemplate(caller, outer.templates)
	if !ok {
		// The blank step prevents a follow-up error about missing steps.
		return []stepDraft{{Step: Step{Pos: caller.pos}}}
	}
	d.checkStepTemplateKeys(body)

	if len(outer.templates) == 0 {
		outer.defaults = &node{kind: mapNode}
		outer.overrides = &node{kind: mapNode}
	}
	inner := stepContext{
		inAfter:    outer.inAfter,
		templates:  chain,
		defaults:   overlay(outer.defaults, body.only(keysForTemplateSteps...)),
		overrides:  overlay(caller.without("uses", "with", "if", "run"), outer.overrides),
		conditions: appendCondition(appendCondition(outer.conditions, caller), body),
	}

	var steps []stepDraft
	for _, key := range stepListKeys {
		if value := body.get(key); value != nil {
			steps = append(steps, d.decodeSteps(value, key, inner)...)
		}
	}
	if len(steps) == 0 {
		d.fail(caller.get("uses").pos, "this template has no steps", "")
	}
	return steps
}

// checkStepTemplateKeys reports the keys of a template that mean nothing where it is used as a step.
func (d *decoder) checkStepTemplateKeys(body *node) {
	for _, pair := range body.pairs {
		key := pair.key.text
		if key == "if" || isExtension(key) {
			continue
		}
		if !slices.Contains(keysForTemplateSteps, key) && !slices.Contains(stepListKeys, key) {
			d.fail(pair.key.pos, fmt.Sprintf("%s belongs to a job, but this template is used as a step", key),
				"set it in the job that has the step")
		}
	}
}
