package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	maxJobs = 5000
	// maxInstanceName keeps a name short enough for a folder, with each slash escaped as %2F.
	maxInstanceName = 200
)

// instance is a job, or one row of a matrix job, before its keys are decoded. Each pass decodes a Job from it.
type instance struct {
	// name is like build[amd64], and group like build. Without a matrix, the two are equal.
	name, group string
	pos         Position
	// body holds the job's keys, laid over those of its templates and of `defaults`.
	body *node
	// lacksTemplate is true if a template could not be applied to body because of a mistake.
	lacksTemplate bool

	// variables names the matrix's variables in order, and row holds this instance's values for them.
	variables []string
	row       matrixRow

	// stage and manual are read before any job is decoded, because other jobs' needs depend on them.
	stage  string
	manual bool
	// neededPass is the latest pass whose values the job's expressions read.
	neededPass pass
}

// workKeys are the keys that say what a job does. A job has one of them, which replaces any that it inherits.
var workKeys = []string{"run", "steps", "build"}

// extendJob lays a job's own keys over the keys that it inherits.
func (d *decoder) extendJob(inherited, own *node) *node {
	var workKey *node
	for _, pair := range own.pairs {
		if !slices.Contains(workKeys, pair.key.text) || pair.value.kind == nullNode {
			continue
		}
		if workKey != nil {
			d.fail(pair.key.pos, fmt.Sprintf("a job has either %s or %s, not both", workKey.text, pair.key.text),
				"keep one; `before` and `after` take further steps")
		}
		workKey = pair.key
	}

	if workKey != nil {
		others := slices.DeleteFunc(slices.Clone(workKeys), func(key string) bool { return key == workKey.text })
		inherited = inherited.without(others...)
	}
	return overlay(inherited, own)
}

// instantiateJobs applies templates, defaults and matrices to the entries of `jobs`. It names every instance before
// any is decoded, so that needs can refer to jobs further down. It returns nil if the pipeline is too large.
func (d *decoder) instantiateJobs(jobs []keyValue) []*instance {
	d.instances = map[string]*instance{}
	d.groups = map[string][]*instance{}

	var instances []*instance
	for _, job := range jobs {
		instances = append(instances, d.instantiateJob(job)...)
		if len(instances) > maxJobs {
			d.fail(job.key.pos, fmt.Sprintf("a pipeline has at most %d jobs", maxJobs),
				"each instance of a matrix counts")
			return nil
		}
		if d.overWeightLimit() {
			return nil
		}
	}
	d.setStageNeeds(instances)
	return instances
}

// instantiateJob returns the instances of one entry of `jobs`.
func (d *decoder) instantiateJob(job keyValue) []*instance {
	name := d.decodeName(job.key, "a job's name")
	own := job.value
	if own.kind == nullNode {
		own = &node{kind: mapNode, pos: job.key.pos}
	}
	expanded, ok := d.expandTemplate(own, nil)
	body := d.extendJob(d.defaults, expanded)
	base := instance{name: name, group: name, pos: job.key.pos, body: body, lacksTemplate: !ok}

	d.exprContext = exprContext{}
	matrix := body.get("matrix")
	if matrix == nil {
		d.register(&base)
		return []*instance{&base}
	}

	var instances []*instance
	variables, rows := d.decodeMatrix(matrix)
	for _, row := range rows {
		inst := base
		inst.name = instanceName(name, variables, row)
		inst.variables = variables
		inst.row = row
		if d.checkInstanceName(&inst, matrix.pos) {
			d.register(&inst)
			instances = append(instances, &inst)
		}
	}
	return instances
}

// instanceName returns a name such as build[linux,amd64]. It leaves out the values that are empty.
func instanceName(group string, variables []string, row matrixRow) string {
	var values []string
	for _, variable := range variables {
		if row[variable] != "" {
			values = append(values, row[variable])
		}
	}
	return group + "[" + strings.Join(values, ",") + "]"
}

// checkInstanceName checks the name that a row of the matrix at pos has given. It reports false if the name is taken.
func (d *decoder) checkInstanceName(inst *instance, pos Position) bool {
	other := d.instances[inst.name]
	if other != nil && maps.Equal(other.row, inst.row) {
		d.fail(pos, fmt.Sprintf("this matrix has %s twice", inst.name),
			"`include` only adds rows, and does not extend them")
		return false
	}
	if other != nil {
		d.fail(pos, fmt.Sprintf("two rows of this matrix are both called %s", inst.name), "")
		return false
	}

	folderName := strings.ReplaceAll(inst.name, "/", "%2F")
	if len(folderName) > maxInstanceName {
		const format = "the name of the instance %s is longer than %d bytes"
		d.fail(pos, fmt.Sprintf(format, shorten(inst.name), maxInstanceName), "use shorter values")
	}
	return true
}

// register makes an instance known by its name, and reads the keys on which other jobs' needs depend.
func (d *decoder) register(inst *instance) {
	d.instances[inst.name] = inst
	d.groups[inst.group] = append(d.groups[inst.group], inst)

	d.exprContext = exprContext{matrix: inst.row}
	if stage := inst.body.get("stage"); stage != nil {
		inst.stage = d.decodeStage(stage)
	}
	if manual := inst.body.get("manual"); manual != nil {
		inst.manual = d.decodeManual(manual)
	}
}

func (d *decoder) decodeManual(value *node) bool {
	restore := d.restrict("manual", loadPass)
	defer restore()
	return d.decodeBool(value, "manual")
}
