package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

var needShape = shape[Need]{name: "a need", fields: []field[Need]{
	{"job", scalar, "A job, or one instance such as build[amd64].", func(d *decoder, n *node, need *Need) {
		need.Job, _ = d.word(n, "a job's name")
		need.Pos = n.pos
	}},
	{"artifacts", boolean, "Whether its artifacts are handed over. Default: true.",
		func(d *decoder, n *node, need *Need) {
			need.Artifacts = d.boolean(n, "artifacts")
		}},
	{"optional", boolean, "Whether this job runs although that one is skipped.", func(d *decoder, n *node, need *Need) {
		need.Optional = d.boolean(n, "optional")
	}},
}}

// needList returns a need for each instance that the list means.
func (d *decoder) needList(n *node) []Need {
	defer d.restrict("needs", readsPipeline)()
	var needs []Need
	listed := map[string]bool{}
	for _, item := range list(n) {
		need := Need{Pos: item.pos, Artifacts: true}
		if item.kind != mapNode {
			need.Job, _ = d.word(item, "a job's name")
		} else if needShape.decode(d, item, &need); item.get("job") == nil {
			d.fail(item.pos, "this need names no job", "write `{job: NAME, artifacts: false}`")
		}
		for _, inst := range d.findInstances(need.Job, need.Pos) {
			need.Job = inst.name
			if listed[inst.name] {
				d.fail(need.Pos, fmt.Sprintf("%q is listed twice in needs", inst.name), "keep one of the two")
				continue
			}
			listed[inst.name] = true
			needs = append(needs, need)
		}
	}
	d.spend(n.pos, len(needs))
	return needs
}

// findInstances returns what a name in the pipeline means. An empty one is not known yet.
func (d *decoder) findInstances(name string, pos Position) []*instance {
	found := d.instancesOf(name)
	// Where a parameter has no value, the instances have no names yet.
	if len(found) == 0 && name != "" && !d.lenient && !d.full() && len(d.shapedBy) == 0 {
		d.fail(pos, fmt.Sprintf("there is no job %q", name), d.suggestJob(name))
	}
	return found
}

func (p *program) instancesOf(name string) []*instance {
	if inst := p.instances[name]; inst != nil {
		return []*instance{inst}
	}
	if inst := p.instances[strings.ReplaceAll(name, ", ", ",")]; inst != nil {
		return []*instance{inst}
	}
	return p.groups[name]
}

func (p *program) suggestJob(name string) string {
	group, _, _ := strings.Cut(name, "[")
	if p.groups[group] == nil {
		return suggest(group, slices.Sorted(maps.Keys(p.groups)))
	}
	var names []string
	for _, inst := range p.groups[group] {
		names = append(names, inst.name)
	}
	return suggest(name, names)
}

var builtImageShape = shape[Image]{name: "an image", fields: []field[Image]{
	{"job", scalar, "The job that builds the image. It becomes a need.", func(d *decoder, n *node, image *Image) {
		defer d.restrict("the job of an image", readsPipeline)()
		name, _ := d.word(n, "a job's name")
		switch builders := d.findInstances(name, n.pos); {
		case len(builders) == 0:
		case len(builders) > 1:
			d.fail(n.pos, fmt.Sprintf("%s builds one image for each instance", name),
				fmt.Sprintf("name one, as in %q", builders[0].name))
		case builders[0].body.get("build") == nil:
			d.fail(n.pos, fmt.Sprintf("job %q builds no image", name), "give it a `build:`")
		default:
			image.Job = builders[0].name
			if !slices.ContainsFunc(d.needs, func(need Need) bool { return need.Job == image.Job }) {
				d.needs = append(slices.Clip(d.needs), Need{Job: image.Job, Pos: n.pos})
			}
		}
	}},
}}
