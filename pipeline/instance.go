package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// instance is a job, or one row of a matrix job, before its values are read.
type instance struct {
	name, group string
	pos         Position
	// body has its inheritance applied. partial is true if a template is missing from it.
	body      *node
	partial   bool
	variables []string
	row       row
	stage     string
	manual    bool
	// awaits is the latest reach that its expressions read.
	awaits reach
}

// bodyKeys replace one another in inheritance.
var bodyKeys = []string{"run", "steps", "build"}

// extend lays a job's own keys over those that it inherits.
func (d *decoder) extend(base, own *node) *node {
	var body *node
	for _, p := range own.pairs {
		if !slices.Contains(bodyKeys, p.key.text) || p.value.kind == nullNode {
			continue
		}
		if body != nil {
			d.fail(p.key.pos, fmt.Sprintf("a job has either %s or %s, not both", body.text, p.key.text),
				"keep one; `before` and `after` take further steps")
		}
		body = p.key
	}
	if body != nil {
		base = base.without(slices.DeleteFunc(slices.Clone(bodyKeys),
			func(key string) bool { return key == body.text })...)
	}
	return overlay(base, own)
}

// instantiateJobs names every instance, so that needs can refer to them.
func (d *decoder) instantiateJobs(jobs []pair) []*instance {
	var all []*instance
	d.instances = map[string]*instance{}
	d.groups = map[string][]*instance{}
	for _, p := range jobs {
		job := instance{group: d.name(p.key, "a job's name"), pos: p.key.pos, body: p.value}
		job.name = job.group
		if p.value.kind == nullNode {
			job.body = &node{kind: mapNode, pos: p.key.pos}
		}
		own, complete := d.expand(job.body, nil)
		job.body = d.extend(d.defaults, own)
		job.partial = !complete

		rows := []row{nil}
		matrix := job.body.get("matrix")
		d.frame = (frame{})
		if matrix != nil {
			job.variables, rows = d.matrixRows(matrix)
		}
		for _, r := range rows {
			inst := job
			inst.row = r
			if matrix != nil {
				inst.name = instanceName(job.group, job.variables, r)
			}
			if d.admit(&inst, matrix) {
				all = append(all, &inst)
			}
		}
		if len(all) > maxJobs {
			d.fail(p.key.pos, fmt.Sprintf("a pipeline has at most %d jobs", maxJobs),
				"each instance of a matrix counts")
		}
		if len(all) > maxJobs || d.overspent() {
			return nil
		}
	}
	d.setStageNeeds(all)
	return all
}

// admit registers an instance, and reads the keys that concern other jobs.
func (d *decoder) admit(inst *instance, matrix *node) bool {
	switch twin := d.instances[inst.name]; {
	case twin != nil && maps.Equal(twin.row, inst.row):
		d.fail(matrix.pos, fmt.Sprintf("this matrix has %s twice", inst.name),
			"`include` only adds rows, and does not extend them")
		return false
	case twin != nil:
		d.fail(matrix.pos, fmt.Sprintf("two rows of this matrix are both called %s", inst.name), "")
		return false
	case matrix != nil && len(inst.name)+2*strings.Count(inst.name, "/") > maxInstanceName:
		d.fail(matrix.pos, fmt.Sprintf("the name of the instance %s is longer than %d bytes", label(inst.name),
			maxInstanceName), "use shorter values")
	}
	d.instances[inst.name], d.groups[inst.group] = inst, append(d.groups[inst.group], inst)
	d.frame = frame{matrix: inst.row}
	if n := inst.body.get("stage"); n != nil {
		inst.stage = d.stage(n)
	}
	if n := inst.body.get("manual"); n != nil {
		inst.manual = d.manual(n)
	}
	return true
}

func (d *decoder) manual(n *node) bool {
	defer d.restrict("manual", readsPipeline)()
	return d.boolean(n, "manual")
}

func (d *decoder) setStages(n *node) {
	for _, stage := range d.words(n, "a stage") {
		if slices.Contains(d.stages, stage.Value) {
			d.fail(stage.Pos, fmt.Sprintf("the stage %q is listed twice", stage.Value), "")
		} else if d.spend(stage.Pos, len(d.stages)/textPerWeight) {
			d.stages = append(d.stages, stage.Value)
		}
	}
}

func (d *decoder) stage(n *node) string {
	defer d.restrict("stage", readsPipeline)()
	stage, ok := d.word(n, "stage")
	if ok && !slices.Contains(d.stages, stage) {
		fix := suggest(stage, d.stages)
		if len(d.stages) == 0 {
			fix = "list the stages in order under a top-level `stages:`"
		}
		d.fail(n.pos, fmt.Sprintf("there is no stage %q", stage), fix)
	}
	return stage
}

// setStageNeeds makes the needs optional, as a job that is skipped holds up no later stage.
func (d *decoder) setStageNeeds(all []*instance) {
	byStage := map[string][]Need{}
	for _, inst := range all {
		if !inst.manual {
			byStage[inst.stage] = append(byStage[inst.stage], Need{
				Job:       inst.name,
				Pos:       inst.pos,
				Artifacts: true,
				Optional:  true,
			})
		}
	}
	d.stageNeeds = map[string][]Need{}
	var earlier []Need
	for _, stage := range d.stages {
		d.stageNeeds[stage] = slices.Clip(earlier)
		earlier = append(earlier, byStage[stage]...)
	}
}
