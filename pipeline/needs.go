package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// needKeys lists the keys of the long form of an item of `needs`.
var needKeys = keyTable[Need]{what: "a need", keys: []keyEntry[Need]{
	{
		name:   "job",
		schema: scalarSchema,
		doc:    "A job, or one instance such as build[amd64].",
		decode: func(d *decoder, value *node, need *Need) {
			need.Job, _ = d.decodeNonBlank(value, "a job's name")
			need.Pos = value.pos
		},
	},
	{
		name:   "artifacts",
		schema: booleanSchema,
		doc:    "Whether its artifacts are handed over. Default: true.",
		decode: func(d *decoder, value *node, need *Need) {
			need.Artifacts = d.decodeBool(value, "artifacts")
		},
	},
	{
		name:   "optional",
		schema: booleanSchema,
		doc:    "Whether this job runs although that one is skipped.",
		decode: func(d *decoder, value *node, need *Need) {
			need.Optional = d.decodeBool(value, "optional")
		},
	},
}}

// decodeNeeds reads `needs`. The name of a matrix job gives one Need for each of its instances.
func (d *decoder) decodeNeeds(value *node) []Need {
	restore := d.restrict("needs", loadPass)
	defer restore()

	var needs []Need
	listed := map[string]bool{}
	for _, item := range value.asList() {
		need := d.decodeNeed(item)
		for _, inst := range d.findInstances(need.Job, need.Pos) {
			if listed[inst.name] {
				d.fail(need.Pos, fmt.Sprintf("%q is listed twice in needs", inst.name), "keep one of the two")
				continue
			}
			listed[inst.name] = true
			need.Job = inst.name
			needs = append(needs, need)
		}
	}
	d.addWeight(value.pos, len(needs))
	return needs
}

// decodeNeed reads a job's name, or a mapping of needKeys.
func (d *decoder) decodeNeed(item *node) Need {
	need := Need{Pos: item.pos, Artifacts: true}
	if item.kind != mapNode {
		need.Job, _ = d.decodeNonBlank(item, "a job's name")
		return need
	}

	needKeys.decode(d, item, &need)
	if item.get("job") == nil {
		d.fail(item.pos, "this need names no job", "write `{job: NAME, artifacts: false}`")
	}
	return need
}

// findInstances is like instancesNamed, but reports a name that is no job. An empty name is one that is not known yet.
func (d *decoder) findInstances(name string, pos Position) []*instance {
	instances := d.instancesNamed(name)
	if len(instances) > 0 || name == "" {
		return instances
	}
	// While a parameter that shapes the pipeline has no value, the instances do not have their final names.
	allNamesKnown := !d.withoutJob && len(d.missingParams) == 0
	if allNamesKnown && !d.tooManyErrors() {
		d.fail(pos, fmt.Sprintf("there is no job %q", name), d.suggestJob(name))
	}
	return nil
}

// instancesNamed returns the one instance that has the name, or all instances of the job that has it.
func (d *definition) instancesNamed(name string) []*instance {
	if inst := d.instances[name]; inst != nil {
		return []*instance{inst}
	}
	// The name build[a,b] may be typed as build[a, b].
	withoutSpaces := strings.ReplaceAll(name, ", ", ",")
	if inst := d.instances[withoutSpaces]; inst != nil {
		return []*instance{inst}
	}
	return d.groups[name]
}

// suggestJob returns the advice on a name that is no job or instance.
func (d *definition) suggestJob(name string) string {
	group, _, _ := strings.Cut(name, "[")
	if d.groups[group] == nil {
		return suggest(group, slices.Sorted(maps.Keys(d.groups)))
	}
	var names []string
	for _, inst := range d.groups[group] {
		names = append(names, inst.name)
	}
	return suggest(name, names)
}
