package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This file gives the names in expressions their values. In each method, at is the node that has the expression.

// rootNames are the words with which a name can start.
var rootNames = []string{"params", "matrix", "args", "vars", "git", "event", "run", "needs"}

// runValue is a value of a run's context.
type runValue struct {
	kind valueType
	get  func(*Run) (string, error)
}

// runValues holds each name below git, event and run.
var runValues = map[string]runValue{
	"git.sha":        gitValue(func(git Git) string { return git.SHA }),
	"git.branch":     gitValue(func(git Git) string { return git.Branch }),
	"git.tag":        gitValue(func(git Git) string { return git.Tag }),
	"git.dirty":      {kind: booleanType, get: gitDirty},
	"event.name":     fieldValue(textType, func(run *Run) string { return run.Event.Name }),
	"event.schedule": fieldValue(textType, func(run *Run) string { return run.Event.Schedule }),
	"event.number":   fieldValue(integerType, func(run *Run) string { return strconv.Itoa(run.Event.Number) }),
	"event.fork":     fieldValue(booleanType, func(run *Run) string { return strconv.FormatBool(run.Event.Fork) }),
	"event.base":     fieldValue(textType, func(run *Run) string { return run.Event.Base }),
	"event.base_sha": fieldValue(textType, func(run *Run) string { return run.Event.BaseSHA }),
	"run.id":         fieldValue(textType, func(run *Run) string { return run.ID }),
	"run.trusted":    fieldValue(booleanType, func(run *Run) string { return strconv.FormatBool(run.Trusted) }),
}

// fieldValue returns a runValue that can be read without an error.
func fieldValue(kind valueType, field func(*Run) string) runValue {
	return runValue{kind: kind, get: func(run *Run) (string, error) { return field(run), nil }}
}

// gitValue returns a runValue that is a field of what Run.Git returns.
func gitValue(field func(Git) string) runValue {
	get := func(run *Run) (string, error) {
		if run.Git == nil {
			return "", nil
		}
		git, err := run.Git()
		return field(git), err
	}
	return runValue{kind: textType, get: get}
}

func gitDirty(run *Run) (string, error) {
	if run.Dirty == nil {
		return "false", nil
	}
	dirty, err := run.Dirty()
	return strconv.FormatBool(dirty), err
}

// unknownText is the value of a name that is text and not known yet, or that is a mistake.
var unknownText = exprValue{kind: textType, unknown: true}

// lookup returns the value of a name.
func (d *decoder) lookup(at *node, name exprName) exprValue {
	root := name[0]
	switch {
	case root == "secrets" || root == "env":
		d.fail(at.pos, "expressions cannot read "+root, "a step reads them as variables, as in \"$NAME\"")
		return unknownText
	case !slices.Contains(rootNames, root):
		fix := suggest(root, rootNames) + "; text needs quotes"
		d.fail(at.pos, fmt.Sprintf("there is no %q in expressions", root), fix)
		return unknownText
	case root == "needs":
		return d.lookupNeed(at, name)
	case len(name) != 2:
		d.fail(at.pos, fmt.Sprintf("%s is not a value", name),
			fmt.Sprintf(`write %s.NAME or %s["NAME"], with the name spelled out`, root, root))
		return unknownText
	}

	switch root {
	case "params":
		return d.lookupParameter(at, name[1])
	case "args":
		return d.lookupArgument(at, name[1])
	case "matrix":
		return d.lookupMatrix(at, name[1])
	case "vars":
		return d.lookupVar(at, name[1])
	default:
		return d.lookupRunValue(at, name)
	}
}

// failUnknownName reports that a name is not among the choices.
func (d *decoder) failUnknownName(at *node, what, name string, choices []string) {
	d.fail(at.pos, fmt.Sprintf("%q is no %s", name, what), suggest(name, choices))
}

func (d *decoder) lookupParameter(at *node, name string) exprValue {
	d.externalReads++
	param := d.params[name]
	if param == nil {
		d.failUnknownName(at, "parameter of this pipeline", name, slices.Sorted(maps.Keys(d.params)))
		return unknownText
	}
	if value, isSet := d.paramValues[name]; isSet {
		return value
	}

	// A missing value is a mistake only in a run that reads it, so Load leaves it for Bind to report.
	d.neededPass = max(d.neededPass, bindPass)
	shapesPipeline := d.restriction != nil && d.restriction.latest == loadPass
	if d.knownPass >= bindPass {
		d.failMissingParameter(param)
	} else if shapesPipeline {
		d.missingParams = append(d.missingParams, param)
	}
	return param.unknownValue()
}

func (d *decoder) lookupArgument(at *node, name string) exprValue {
	if at.args == nil {
		d.fail(at.pos, "args can be read only inside a template", "a pipeline's own parameters are params.NAME")
		return unknownText
	}
	arg, found := at.args[name]
	if !found {
		d.failUnknownName(at, "parameter of this template", name, slices.Sorted(maps.Keys(at.args)))
		return unknownText
	}
	return d.evaluateArgument(arg)
}

func (d *decoder) lookupMatrix(at *node, name string) exprValue {
	if text, found := d.matrix[name]; found {
		return exprValue{kind: textType, text: text}
	}
	if !d.withoutJob {
		d.failUnknownName(at, "variable in this job's matrix", name, slices.Sorted(maps.Keys(d.matrix)))
	}
	return unknownText
}

// lookupVar reads vars.NAME, which is empty if nothing sets it.
func (d *decoder) lookupVar(at *node, name string) exprValue {
	if !d.canRead(at, "vars."+name, bindPass) {
		return unknownText
	}
	text, found := d.environmentVars[name]
	if !found {
		text = d.run.Vars[name]
	}
	return exprValue{kind: textType, text: text}
}

// lookupRunValue reads one of runValues.
func (d *decoder) lookupRunValue(at *node, name exprName) exprValue {
	fullName := name.String()
	value, found := runValues[fullName]
	if !found {
		hasOtherRoot := func(other string) bool { return !strings.HasPrefix(other, name[0]+".") }
		choices := slices.DeleteFunc(slices.Sorted(maps.Keys(runValues)), hasOtherRoot)
		d.fail(at.pos, fmt.Sprintf("there is no %s", fullName), suggest(fullName, choices))
		return unknownText
	}
	if !d.canRead(at, fullName, bindPass) {
		return exprValue{kind: value.kind, unknown: true}
	}

	text, err := value.get(d.run)
	if err != nil {
		d.fail(at.pos, fmt.Sprintf("cannot read %s: %v", fullName, err), "")
		return exprValue{kind: value.kind, unknown: true}
	}
	return exprValue{kind: value.kind, text: text}
}

// lookupNeed reads needs.JOB.status or needs.JOB.outputs.KEY. The name of a matrix job stands for all of its instances
// that are needed.
func (d *decoder) lookupNeed(at *node, name exprName) exprValue {
	isStatus := len(name) == 3 && name[2] == "status"
	isOutput := len(name) == 4 && name[2] == "outputs"
	if !isStatus && !isOutput {
		d.fail(at.pos, fmt.Sprintf("%s is not a value", name),
			`write needs.JOB.status or needs.JOB.outputs.KEY; a name with - or [ goes in brackets: needs["my-job"]`)
		return unknownText
	}

	job := name[1]
	instances := d.neededInstances(at, job)
	if !d.canRead(at, name.String(), resolvePass) || len(instances) == 0 {
		return unknownText
	}
	if isStatus {
		return exprValue{kind: textType, text: d.worstStatus(instances)}
	}
	return d.commonOutput(at, job, instances, name[3])
}

// neededInstances returns the names of the needs that are the given job, or instances of it.
func (d *decoder) neededInstances(at *node, job string) []string {
	var instances, groups []string
	for _, need := range d.needs {
		group := d.instances[need.Job].group
		groups = append(groups, group)
		if need.Job == job || group == job {
			instances = append(instances, need.Job)
		}
	}
	if len(instances) == 0 && !d.withoutJob {
		d.failUnknownName(at, "need of this job", job, slices.Compact(groups))
	}
	return instances
}

// statusesBestFirst orders the statuses with which a job can end.
var statusesBestFirst = []string{"skipped", "passed", "canceled", "lost", "failed"}

// worstStatus returns the status of a matrix job, which is the worst among its instances.
func (d *decoder) worstStatus(instances []string) string {
	worst := ""
	for _, name := range instances {
		status := d.endingOf(name).Status
		if slices.Index(statusesBestFirst, status) > slices.Index(statusesBestFirst, worst) {
			worst = status
		}
	}
	return worst
}

// commonOutput returns an output of a job. All of the job's instances that set the output must agree on its value.
func (d *decoder) commonOutput(at *node, job string, instances []string, key string) exprValue {
	common := ""
	for _, name := range instances {
		output := d.endingOf(name).Outputs[key]
		if output == "" {
			continue
		}
		if common != "" && output != common {
			d.fail(at.pos, fmt.Sprintf("the instances of %s give different values for %s", job, key),
				fmt.Sprintf("name one, as in needs[%q]", name))
			return unknownText
		}
		common = output
	}
	return exprValue{kind: textType, text: common}
}
