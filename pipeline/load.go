package pipeline

import (
	"fmt"
	"io/fs"
	"strconv"
	"sync"
)

// formatVersion is the version of the pipeline format that this package reads.
const formatVersion = 1

// Source is a pipeline file to load.
type Source struct {
	// Name is the file's path from the project's root. Messages refer to the file by it.
	Name string
	// Data is the file's content.
	Data []byte
	// Files is the project's root, from which includes are read. No link in it may lead outside it.
	// If Files is nil, an include by path is a mistake.
	Files fs.FS
	// Remote returns the files of a git repository at a ref. If Remote is nil, an include from git is a mistake.
	Remote func(url, ref string) (fs.FS, error)
	// Params holds the values that are given for the pipeline's parameters.
	Params map[string]string
}

// definition is what Load keeps of a pipeline, so that the later passes can decode its jobs again.
type definition struct {
	// mu is held for the length of each pass after Load.
	mu        sync.Mutex
	evaluator evaluator
	// weight is the work of the current pass so far. See maxWeight.
	weight int

	// contents and lines hold each file that was read, by its name in messages.
	contents map[string][]byte
	lines    map[string][]string

	params map[string]*parameter
	// paramValues holds the value of each parameter that is given or has a default.
	paramValues map[string]exprValue
	// missingParams holds the parameters that have no value although the list of jobs depends on them.
	missingParams []*parameter

	// topLevelEnv is the value of the top-level `env`, or nil.
	topLevelEnv *node
	defaults    *node
	templates   map[string]*template
	stages      []string
	// stageNeeds holds, for each stage, the jobs of all earlier stages.
	stageNeeds map[string][]Need
	// instances maps the name of each instance, such as build[amd64], to the instance.
	instances map[string]*instance
	// groups maps the name of each job as it is typed, such as build, to the job's instances.
	groups map[string][]*instance
	// openEnded becomes Plan.OpenEnded.
	openEnded bool
}

func newDefinition() *definition {
	return &definition{contents: map[string][]byte{}, lines: map[string][]string{}, defaults: &node{kind: mapNode}}
}

// Load reads a pipeline, and reports every problem in it. The Plan is never nil, so that callers can add checks of
// their own. It may be run only if none of the problems is an error.
func Load(source Source) (*Plan, Problems) {
	d := newDecoder(newDefinition())
	plan := d.load(source)
	return plan, d.problems.Sorted()
}

func (d *decoder) load(source Source) *Plan {
	plan := &Plan{byName: map[string]*Job{}, definition: d.definition}
	root, complete := d.readFiles(source)
	if !complete {
		// Stop here, or every name that the unreadable file defines would be reported as missing.
		return plan
	}

	d.setParameters(root, source.Params)
	d.setTemplates(root.get("templates").pairs)
	d.decodeTopLevel(root, plan)

	jobs := root.get("jobs").pairs
	if len(jobs) == 0 {
		d.fail(root.pos, "the pipeline has no jobs", "add `jobs:` with at least one job")
	}
	for _, inst := range d.instantiateJobs(jobs) {
		job := d.decodeJob(inst, exprContext{knownPass: loadPass})
		if d.overWeightLimit() {
			return plan
		}
		inst.neededPass = d.neededPass
		plan.Jobs = append(plan.Jobs, job)
		plan.byName[job.Name] = job
	}

	d.checkUnusedTemplates()
	d.sortByNeeds(plan)
	plan.OpenEnded = d.openEnded
	return plan
}

// decodeTopLevel reads the plain top-level keys, such as name and stages. Other functions read include, params,
// templates and jobs.
func (d *decoder) decodeTopLevel(root *node, plan *Plan) {
	restore := d.restrict("the top level", loadPass)
	if name := root.get("name"); name != nil {
		plan.Name, _ = d.decodeNonBlank(name, "name")
	}
	if stages := root.get("stages"); stages != nil {
		d.setStages(stages)
	}
	restore()

	plan.On = d.decodeTriggers(root.get("on"))

	// Each job decodes env and defaults as its own. They are checked here too, as all jobs may override a value.
	d.topLevelEnv = root.get("env")
	if d.topLevelEnv != nil {
		d.outsideJob(func() { d.decodeVariables(d.topLevelEnv, "env") })
	}
	d.decodePairs(d.defaults, "defaults")
	if d.defaults.kind != mapNode {
		d.defaults = &node{kind: mapNode}
	}
	d.defaults, _ = d.expandTemplate(d.defaults, nil)
	d.checkPartialJob(d.defaults)
}

// checkVersion checks a file's `version`. It reports false for a newer format, whose other keys would only add
// misleading problems.
func (d *decoder) checkVersion(root *node) bool {
	value := root.get("version")
	if value == nil {
		return true
	}
	text, ok := d.decodeLiteral(value, "version")
	if !ok {
		return true
	}

	version, err := strconv.ParseFloat(text, 64)
	if err == nil && version > formatVersion {
		d.fail(value.pos, fmt.Sprintf("version %s of the pipeline format needs a newer ingot", text),
			fmt.Sprintf("this one reads version %d", formatVersion))
		return false
	}
	if version != formatVersion {
		d.fail(value.pos, fmt.Sprintf("version must be %d", formatVersion),
			"it is the version of the pipeline format, and may be left out")
	}
	return true
}
