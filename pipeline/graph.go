package pipeline

import (
	"fmt"
	"slices"
	"strings"
)

// order checks the needs of the plan's jobs and puts each after those it needs.
// A need that is unknown or closes a cycle is reported and dropped.
func (d *decoder) order(plan *Plan) {
	var (
		ordered []*Job
		trail   []string
		onTrail = map[string]bool{}
		done    = map[string]bool{}
		visit   func(job *Job)
	)
	visit = func(job *Job) {
		if done[job.Name] {
			return
		}
		trail, onTrail[job.Name] = append(trail, job.Name), true
		job.Needs = slices.DeleteFunc(job.Needs, func(need Need) bool {
			needed := plan.Job(need.Job)
			switch {
			case needed != nil && !onTrail[need.Job]:
				visit(needed)
				return false
			case d.full():
			case needed == nil:
				d.fail(need.Pos, fmt.Sprintf("there is no job %q", need.Job), suggest(need.Job, plan.names()))
			default:
				cycle := slices.Concat(trail[slices.Index(trail, need.Job):], []string{need.Job})
				d.fail(need.Pos, "jobs need each other in a cycle: "+strings.Join(cycle, " -> "), "remove one of these needs")
			}
			return true
		})
		trail, onTrail[job.Name] = trail[:len(trail)-1], false
		done[job.Name] = true
		ordered = append(ordered, job)
	}
	for _, job := range plan.Jobs {
		visit(job)
	}
	plan.Jobs = ordered
}

func (p *Plan) names() []string {
	names := make([]string, len(p.Jobs))
	for i, job := range p.Jobs {
		names[i] = job.Name
	}
	return names
}

// Select returns the named jobs and all that they need, in the plan's order.
// No name selects every job.
func (p *Plan) Select(names []string) ([]*Job, error) {
	if len(names) == 0 {
		return p.Jobs, nil
	}
	wanted := map[string]bool{}
	for _, name := range names {
		if p.Job(name) == nil {
			return nil, fmt.Errorf("there is no job %q%s", name, strings.TrimSuffix("; "+suggest(name, p.names()), "; "))
		}
		wanted[name] = true
	}
	for _, job := range slices.Backward(p.Jobs) {
		for _, need := range job.Needs {
			wanted[need.Job] = wanted[need.Job] || wanted[job.Name]
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Jobs), func(job *Job) bool { return !wanted[job.Name] }), nil
}
