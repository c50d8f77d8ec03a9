package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// frame is what the expressions of one job can read.
type frame struct {
	matrix map[string]string
	needs  []Need
	run    *Run
	// vars holds those of the job's environment.
	vars  map[string]string
	ended func(job string) Ending
	// knows is the latest reach whose values this pass has, and awaits the latest that was asked for.
	knows, awaits reach
	// lenient accepts any name in matrix and needs, for a value that is checked apart from a job.
	lenient bool
	// restrictedKey may read only up to limit, unless it is empty.
	restrictedKey string
	limit         reach
	// outerReads counts the values that were read from outside the file.
	outerReads int
}

// runNames maps each name of a run's context to its type and value.
var runNames = map[string]struct {
	kind valueType
	get  func(*Run) (string, error)
}{
	"git.sha":        {textType, fromGit(func(g Git) string { return g.SHA })},
	"git.branch":     {textType, fromGit(func(g Git) string { return g.Branch })},
	"git.tag":        {textType, fromGit(func(g Git) string { return g.Tag })},
	"git.dirty":      {booleanType, isDirty},
	"event.name":     {textType, func(r *Run) (string, error) { return r.Event.Name, nil }},
	"event.schedule": {textType, func(r *Run) (string, error) { return r.Event.Schedule, nil }},
	"event.number":   {integerType, func(r *Run) (string, error) { return strconv.Itoa(r.Event.Number), nil }},
	"event.fork":     {booleanType, func(r *Run) (string, error) { return strconv.FormatBool(r.Event.Fork), nil }},
	"event.base":     {textType, func(r *Run) (string, error) { return r.Event.Base, nil }},
	"event.base_sha": {textType, func(r *Run) (string, error) { return r.Event.BaseSHA, nil }},
	"run.id":         {textType, func(r *Run) (string, error) { return r.ID, nil }},
	"run.trusted":    {booleanType, func(r *Run) (string, error) { return strconv.FormatBool(r.Trusted), nil }},
}

func fromGit(pick func(Git) string) func(*Run) (string, error) {
	return func(r *Run) (string, error) {
		if r.Git == nil {
			return "", nil
		}
		state, err := r.Git()
		return pick(state), err
	}
}

func isDirty(r *Run) (string, error) {
	if r.Dirty == nil {
		return "false", nil
	}
	dirty, err := r.Dirty()
	return strconv.FormatBool(dirty), err
}

var roots = []string{"params", "matrix", "args", "vars", "git", "event", "run", "needs"}

// lookup returns the value of a name in an expression of the node.
func (d *decoder) lookup(n *node, name []string) value {
	unknown := value{unknown: true}
	full := strings.Join(name, ".")
	switch root := name[0]; {
	case root == "secrets" || root == "env":
		d.fail(n.pos, "expressions cannot read "+root, "a step reads them as variables, as in \"$NAME\"")
	case !slices.Contains(roots, root):
		d.fail(n.pos, fmt.Sprintf("there is no %q in expressions", root), suggest(root, roots)+"; text needs quotes")
	case root == "needs":
		return d.lookupNeed(n, name)
	case len(name) != 2:
		d.fail(n.pos, fmt.Sprintf("%s is not a value", full),
			fmt.Sprintf(`write %s.NAME or %s["NAME"], with the name spelled out`, root, root))
	case root == "params":
		return d.lookupParameter(n, name[1])
	case root == "args":
		return d.lookupArgument(n, name[1])
	case root == "matrix":
		if text, found := d.matrix[name[1]]; found {
			return value{text: text}
		} else if !d.lenient {
			d.noSuch(n, "variable in this job's matrix", name[1], slices.Sorted(maps.Keys(d.matrix)))
		}
	case root == "vars":
		if d.mayRead(n, full, readsRun) {
			if text, found := d.vars[name[1]]; found {
				return value{text: text}
			}
			return value{text: d.run.Vars[name[1]]}
		}
	default:
		return d.lookupRun(n, root, full)
	}
	return unknown
}

func (d *decoder) noSuch(n *node, what, name string, choices []string) {
	d.fail(n.pos, fmt.Sprintf("%q is no %s", name, what), suggest(name, choices))
}

func (d *decoder) lookupRun(n *node, root, full string) value {
	entry, found := runNames[full]
	if !found {
		siblings := slices.DeleteFunc(slices.Sorted(maps.Keys(runNames)),
			func(name string) bool { return !strings.HasPrefix(name, root+".") })
		d.fail(n.pos, fmt.Sprintf("there is no %s", full), suggest(full, siblings))
		return value{unknown: true}
	}
	if !d.mayRead(n, full, readsRun) {
		return value{kind: entry.kind, unknown: true}
	}
	text, err := entry.get(d.run)
	if err != nil {
		d.fail(n.pos, fmt.Sprintf("cannot read %s: %v", full, err), "")
	}
	return value{kind: entry.kind, text: text, unknown: err != nil}
}

// lookupNeed reads needs.JOB.status or needs.JOB.outputs.KEY. A matrix job's
// name stands for all of its instances that are needed.
func (d *decoder) lookupNeed(n *node, name []string) value {
	unknown := value{unknown: true}
	full := strings.Join(name, ".")
	isStatus := len(name) == 3 && name[2] == "status"
	if !isStatus && (len(name) != 4 || name[2] != "outputs") {
		d.fail(n.pos, fmt.Sprintf("%s is not a value", full),
			`write needs.JOB.status or needs.JOB.outputs.KEY; a name with - or [ goes in brackets: needs["my-job"]`)
		return unknown
	}
	var jobs, choices []string
	for _, need := range d.needs {
		group := d.instances[need.Job].group
		choices = append(choices, group)
		if need.Job == name[1] || group == name[1] {
			jobs = append(jobs, need.Job)
		}
	}
	if len(jobs) == 0 && !d.lenient {
		d.noSuch(n, "need of this job", name[1], slices.Compact(choices))
	}
	if !d.mayRead(n, full, readsNeeds) || len(jobs) == 0 {
		return unknown
	}

	var result value
	for _, job := range jobs {
		ending := d.ended(job)
		switch output := ending.Outputs[name[len(name)-1]]; {
		case isStatus:
			if slices.Index(worstLast, ending.Status) > slices.Index(worstLast, result.text) {
				result.text = ending.Status
			}
		case output != "" && result.text != "" && output != result.text:
			d.fail(n.pos, fmt.Sprintf("the instances of %s give different values for %s", name[1], name[3]),
				fmt.Sprintf("name one, as in needs[%q]", job))
			return unknown
		case output != "":
			result.text = output
		}
	}
	return result
}

// worstLast orders the statuses of a matrix's instances. The worst is that of them all.
var worstLast = []string{"skipped", "passed", "canceled", "lost", "failed"}
