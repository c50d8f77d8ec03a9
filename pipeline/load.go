package pipeline

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
)

const (
	formatVersion = 1
	maxJobs       = 5000
)

// Source is a pipeline file to load.
type Source struct {
	// Name is the file's path from the project's root, and how messages refer to it.
	Name string
	Data []byte
	// Files is the project's root, for includes. No link in it may lead elsewhere.
	Files fs.FS
	// Remote returns the files of a git repository at a ref, for includes.
	Remote func(url, ref string) (fs.FS, error)
	// Params holds the values that are given for the pipeline's parameters.
	Params map[string]string
}

// program is what all jobs of a pipeline share. Jobs are decoded from it again
// as more of their values become known.
type program struct {
	// mu orders those later passes.
	mu    sync.Mutex
	lines map[string][]string
	// contents holds each file as it was read.
	contents map[string][]byte
	cel      evaluator
	// weight is the work of the current pass; see maxWeight.
	weight int
	// incomplete is true where a file could not be read, so that names may seem to be missing.
	incomplete bool

	params      map[string]*parameter
	paramValues map[string]value
	// shapedBy holds the parameters without a value on which the list of jobs depends.
	shapedBy  []*parameter
	topEnv    *node
	defaults  *node
	templates map[string]*template
	stages    []string
	// stageNeeds holds, for each stage, the jobs of the earlier ones.
	stageNeeds map[string][]Need
	instances  map[string]*instance
	groups     map[string][]*instance
	openEnded  bool
}

// The keys are read from the merged files, in an order that their meaning demands.
var documentShape = shape[struct{}]{name: "the pipeline", extensions: true, fields: []field[struct{}]{
	{"version", scalar, "The version of the format: 1.", nil},
	{"name", scalar, "The project, whose caches no other project shares.", nil},
	{"params", mapOf(named("parameter")), "Inputs of a run, given with -p.", nil},
	{"env", textByName, "Variables for every job.", nil},
	{"defaults", named("job"), "Job keys for every job.", nil},
	{"stages", texts, "Ordered names. A job with a stage and no needs waits for the earlier stages.", nil},
	{
		"include", oneOrMore(either(scalar, named("git-include"))),
		"Other files: paths, globs, or files in a git repository.", nil,
	},
	{"templates", mapOf(named("template")), "Named job bodies, for `uses`.", nil},
	{"on", either(named("triggers"), oneOrMore(oneOf(simpleEvents...))), "What starts a run on a server.", nil},
	{"jobs", mapOf(named("job")), "Name to job.", nil},
}}

// Load reads a pipeline and reports every problem in it. The Plan is never nil,
// so that callers can add checks of their own, but it may run only if none of
// the problems is an error.
func Load(source Source) (*Plan, Problems) {
	d := newDecoder(newProgram())
	plan := d.load(source)
	return plan, d.problems.Sorted()
}

func newProgram() *program {
	return &program{lines: map[string][]string{}, contents: map[string][]byte{}, defaults: &node{kind: mapNode}}
}

// newDecoder starts a pass.
func newDecoder(p *program) *decoder {
	p.weight = 0
	p.cel.spent = 0
	return &decoder{collector: &collector{}, program: p}
}

func (d *decoder) load(source Source) *Plan {
	plan := &Plan{byName: map[string]*Job{}, program: d.program}
	in := &includer{decoder: d, source: source}
	in.read(source.Name, source.Data, origin{files: source.Files})
	root := in.merged()
	if d.incomplete {
		return plan
	}

	d.setParameters(root.get("params"), source.Params, root.pos)
	d.setTemplates(root.get("templates").pairs)
	d.readSettings(root, plan)
	jobs := root.get("jobs").pairs
	if len(jobs) == 0 {
		d.fail(root.pos, "the pipeline has no jobs", "add `jobs:` with at least one job")
	}
	instances := d.instantiateJobs(jobs)
	for _, inst := range instances {
		d.frame = frame{}
		job := d.job(inst)
		if d.overspent() {
			return plan
		}
		inst.awaits = d.awaits
		plan.Jobs = append(plan.Jobs, job)
		plan.byName[job.Name] = job
	}
	d.checkUnusedTemplates()
	d.order(plan)
	plan.OpenEnded = d.openEnded
	return plan
}

// readSettings reads the top level, but for its jobs.
func (d *decoder) readSettings(root *node, plan *Plan) {
	restore := d.restrict("the top level", readsPipeline)
	if n := root.get("name"); n != nil {
		plan.Name, _ = d.word(n, "name")
	}
	if n := root.get("stages"); n != nil {
		d.setStages(n)
	}
	restore()
	plan.On = d.triggers(root.get("on"))
	// These are checked alone too, as no job may inherit a given value.
	d.topEnv = root.get("env")
	if d.topEnv != nil {
		d.apart(func() { d.env(d.topEnv, "env") })
	}
	d.pairs(d.defaults, "defaults")
	if d.defaults.kind != mapNode {
		d.defaults = &node{kind: mapNode}
	}
	d.defaults, _ = d.expand(d.defaults, nil)
	d.checkPartialJob(d.defaults)
}

// knownVersion is false for a newer format, whose other keys would only add noise.
func (d *decoder) knownVersion(root *node) bool {
	n := root.get("version")
	if n == nil {
		return true
	}
	text, ok := d.literal(n, "version")
	switch version, err := strconv.ParseFloat(text, 64); {
	case err == nil && version > formatVersion:
		d.fail(n.pos, fmt.Sprintf("version %s of the pipeline format needs a newer ingot", n.text),
			fmt.Sprintf("this one reads version %d", formatVersion))
		return false
	case ok && version != formatVersion:
		d.fail(n.pos, fmt.Sprintf("version must be %d", formatVersion),
			"it is the version of the pipeline format, and may be left out")
	}
	return true
}

// spend accounts for work, and is false once the pipeline has taken too much.
func (d *decoder) spend(pos Position, weight int) bool {
	if d.overspent() {
		d.failures++
		return false
	}
	d.weight += weight
	if d.overspent() {
		d.fail(pos, "with what they inherit and use, the jobs up to here hold more than a million values",
			"move less into `defaults:`, `env:` and templates")
	}
	return !d.overspent()
}

func (d *decoder) overspent() bool { return d.weight > maxWeight }

func isExtension(key string) bool {
	return strings.HasPrefix(key, "x-")
}
