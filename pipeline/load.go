package pipeline

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	formatVersion = 1
	maxJobs       = 5000
)

// Source is a pipeline file to load.
type Source struct {
	// Name is how messages refer to the file.
	Name string
	Data []byte
}

// document is the top level of a pipeline file.
type document struct {
	name     string
	env      []Variable
	defaults *node
	jobs     []pair
}

var documentShape = shape[document]{
	name:       "the pipeline",
	extensions: true,
	fields: []field[document]{
		{"version", func(*decoder, *node, *document) {}}, // Load reads it before all else.
		{"name", func(d *decoder, n *node, doc *document) { doc.name, _ = d.word(n, "name") }},
		{"env", func(d *decoder, n *node, doc *document) { doc.env = d.env(n) }},
		{"defaults", func(d *decoder, n *node, doc *document) {
			// Checked alone too, as no job may inherit a given value.
			if jobShape.decode(d, d.extend(doc.defaults, n), &jobDraft{}); n.kind == mapNode {
				doc.defaults = n
			}
		}},
		{"jobs", func(d *decoder, n *node, doc *document) { doc.jobs = d.pairs(n, "jobs") }},
	},
	reserved: []string{"params", "stages", "include", "templates", "on"},
}

// Load reads a pipeline and reports every problem in it. The Plan is never nil,
// so that callers can add checks of their own, but it may run only if none of
// the problems is an error.
func Load(source Source) (*Plan, Problems) {
	d := &decoder{collector: &collector{}}
	root, lines := readYAML(d.collector, source.Name, source.Data)
	plan := &Plan{byName: map[string]*Job{}, lines: map[string][]string{source.Name: lines}}
	if root != nil && d.knownVersion(root) {
		d.plan(root, plan)
	}
	return plan, d.problems.Sorted()
}

// knownVersion is false for a newer format, whose other keys would only add noise.
func (d *decoder) knownVersion(root *node) bool {
	n := root.get("version")
	if n == nil {
		return true
	}
	switch version, err := strconv.ParseFloat(n.text, 64); {
	case err == nil && version > formatVersion:
		d.fail(n.pos, fmt.Sprintf("version %s of the pipeline format needs a newer ingot", n.text), fmt.Sprintf("this one reads version %d", formatVersion))
		return false
	case version != formatVersion:
		d.fail(n.pos, fmt.Sprintf("version must be %d", formatVersion), "it is the version of the pipeline format, and may be left out")
	}
	return true
}

func (d *decoder) plan(root *node, plan *Plan) {
	doc := document{defaults: &node{kind: mapNode}}
	documentShape.decode(d, root, &doc)
	plan.Name = doc.name
	if jobs := root.get("jobs"); root.kind == mapNode && len(doc.jobs) == 0 && (jobs == nil || jobs.kind == mapNode) {
		d.fail(root.pos, "the pipeline has no jobs", "add `jobs:` with at least one job")
	}
	if len(doc.jobs) > maxJobs {
		d.fail(doc.jobs[maxJobs].key.pos, fmt.Sprintf("a pipeline has at most %d jobs", maxJobs), "")
		return
	}

	env := append([]Variable{{Name: "CI", Value: "true"}}, doc.env...)
	weight := 0
	for _, p := range doc.jobs {
		body := p.value
		if body.kind == nullNode {
			body = &node{kind: mapNode, pos: p.key.pos}
		}
		body = d.extend(doc.defaults, body)
		job := d.job(p.key, body, env)
		if weight += body.weight + len(job.Steps)*len(job.Env)/textPerWeight + len(env); weight > maxWeight {
			d.fail(p.key.pos, "with what they inherit, the jobs up to here hold more than a million values", "move less into `defaults:` and `env:`")
			plan.Jobs = nil
			return
		}
		plan.Jobs = append(plan.Jobs, job)
		plan.byName[job.Name] = job
	}
	d.order(plan)
}

func isExtension(key string) bool {
	return strings.HasPrefix(key, "x-")
}
