package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxTemplateDepth is how many templates may use one another in a row.
const maxTemplateDepth = 16

// template is a job's body with parameters.
type template struct {
	body   *node
	params map[string]*parameter
	used   bool
}

func (d *decoder) setTemplates(pairs []pair) {
	d.templates = map[string]*template{}
	for _, p := range pairs {
		t := &template{body: p.value.without("params"), params: d.parameters(p.value.get("params"))}
		if p.value.kind != nullNode {
			d.pairs(p.value, "a template")
		}
		t.body.kind = mapNode
		d.templates[d.name(p.key, "a template's name")] = t
	}
}

// bind copies a template's node for one use of it.
func bind(n *node, args map[string]argument, use *Position) *node {
	bound := *n
	bound.args = args
	bound.pos.UsedAt = use
	bound.items = make([]*node, len(n.items))
	bound.pairs = make([]pair, len(n.pairs))
	for i, item := range n.items {
		bound.items[i] = bind(item, args, use)
	}
	for i, p := range n.pairs {
		bound.pairs[i] = pair{bind(p.key, args, use), bind(p.value, args, use)}
	}
	return &bound
}

// expand returns a job's body laid over the templates that it uses. The trail
// holds the templates that led to it. It is false after a mistake.
func (d *decoder) expand(body *node, trail []string) (*node, bool) {
	if body.get("uses") == nil {
		if with := body.get("with"); with != nil {
			d.fail(with.pos, "with gives arguments to a template, but there is no `uses`", "")
			d.pairs(with, "with")
		}
		return body, true
	}
	base, _, ok := d.instantiate(body, trail)
	return d.extend(base, body.without("uses", "with")), ok
}

// instantiate returns the expanded body of the template that user names, and the longer trail.
func (d *decoder) instantiate(user *node, trail []string) (*node, []string, bool) {
	uses := user.get("uses")
	nothing := &node{kind: mapNode, pos: user.pos}
	name, ok := d.literal(uses, "uses")
	t := d.templates[name]
	switch {
	case !ok:
	case t == nil:
		d.fail(uses.pos, fmt.Sprintf("there is no template %q", name),
			suggest(name, slices.Sorted(maps.Keys(d.templates))))
	case slices.Contains(trail, name):
		cycle := slices.Concat(trail[slices.Index(trail, name):], []string{name})
		d.fail(uses.pos, "templates use each other in a cycle: "+strings.Join(cycle, " -> "), "")
	case len(trail) == maxTemplateDepth:
		d.fail(uses.pos, fmt.Sprintf("templates are nested more than %d deep", maxTemplateDepth), "")
	// A copy takes more memory than a value that is only read.
	case d.spend(uses.pos, 2*t.body.weight):
		t.used = true
		trail = slices.Concat(trail, []string{name})
		body, ok := d.expand(bind(t.body, d.arguments(name, t, user), &uses.pos), trail)
		return body, trail, ok
	}
	return nothing, trail, false
}

func (d *decoder) arguments(name string, t *template, user *node) map[string]argument {
	args := make(map[string]argument, len(t.params))
	for key, p := range t.params {
		args[key] = argument{parameter: p, given: p.preset}
	}
	if with := user.get("with"); with != nil {
		for _, p := range d.pairs(with, "with") {
			if t.params[p.key.text] == nil {
				d.fail(p.key.pos, fmt.Sprintf("template %q has no parameter %q", name, p.key.text),
					suggest(p.key.text, slices.Sorted(maps.Keys(t.params))))
			} else if p.value.kind != nullNode {
				args[p.key.text] = argument{parameter: t.params[p.key.text], given: p.value}
			}
		}
	}
	for key, arg := range args {
		if arg.given == nil {
			d.fail(user.get("uses").pos, fmt.Sprintf("template %q needs a value for %s", name, key),
				fmt.Sprintf("add `with: {%s: …}`", key))
			continue
		}
		// An argument is checked even if nothing reads it.
		d.apart(func() { d.argumentValue(arg) })
	}
	return args
}

// apart checks values outside any job.
func (d *decoder) apart(check func()) {
	outer := d.frame
	d.frame = frame{lenient: true}
	check()
	d.frame = outer
}

// checkUnusedTemplates reads each template that no job has read. One may use another.
func (d *decoder) checkUnusedTemplates() {
	for _, name := range slices.Sorted(maps.Keys(d.templates)) {
		t := d.templates[name]
		if t.used || !d.spend(t.body.pos, t.body.weight) {
			continue
		}
		args := map[string]argument{}
		for key, p := range t.params {
			args[key] = argument{parameter: p}
		}
		body, _ := d.expand(d.extend(&node{kind: mapNode}, bind(t.body, args, nil)), []string{name})
		d.checkPartialJob(body)
	}
}

// splice returns the steps of the template that a step uses. They get what the
// template sets for all its steps, and over that the using step's own keys.
func (d *decoder) splice(user *node, within spliced) []stepDraft {
	if user.get("run") != nil {
		d.fail(user.get("run").pos, "a step has either run or uses, not both", "")
	}
	body, trail, ok := d.instantiate(user, within.trail)
	if !ok {
		return []stepDraft{{Step: Step{Pos: user.pos}}}
	}
	shared := []string{
		"image", "env", "secrets", "reuse", "workdir", "user", "shell", "timeout", "retries", "allow-failure", "when",
	}
	for _, p := range body.without(slices.Concat(shared,
		[]string{"run", "steps", "before", "after", "if", "inputs"})...).pairs {
		if !isExtension(p.key.text) {
			d.fail(p.key.pos, fmt.Sprintf("%s belongs to a job, but this template is used as a step", p.key.text),
				"set it in the job that has the step")
		}
	}
	inner := spliced{
		trail: trail, conditions: within.conditions, isAfter: within.isAfter,
		under: overlay(within.under, body.only(append(shared, "inputs")...)),
		over:  overlay(user.without("uses", "with", "if", "run"), within.over),
	}
	for _, condition := range []*node{user.get("if"), body.get("if")} {
		if condition != nil {
			inner.conditions = slices.Concat(inner.conditions, []*node{condition})
		}
	}
	var steps []stepDraft
	for _, key := range []string{"before", "run", "steps", "after"} {
		if part := body.get(key); part != nil {
			steps = append(steps, d.stepList(part, key, inner)...)
		}
	}
	if len(steps) == 0 {
		d.fail(user.get("uses").pos, "this template has no steps", "")
	}
	return steps
}
