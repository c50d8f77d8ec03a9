package pipeline

import (
	"slices"
	"strings"
)

// order puts each of the plan's jobs after those it needs. A need that closes
// a cycle is reported and dropped.
func (d *decoder) order(plan *Plan) {
	var (
		ordered []*Job
		trail   []string
		onTrail = map[*Job]bool{}
		done    = map[*Job]bool{}
		visit   func(job *Job)
	)
	visit = func(job *Job) {
		trail = append(trail, job.Name)
		onTrail[job] = true
		var cyclic []string
		for _, need := range job.Needs {
			switch needed := plan.Job(need.Job); {
			case done[needed]:
			case !onTrail[needed]:
				visit(needed)
			default:
				cyclic = append(cyclic, need.Job)
				if !d.full() {
					cycle := slices.Concat(trail[slices.Index(trail, need.Job):], []string{need.Job})
					d.fail(need.Pos, "jobs need each other in a cycle: "+strings.Join(cycle, " -> "),
						"remove one of these needs")
				}
			}
		}
		if len(cyclic) > 0 {
			// Jobs of one stage share their list.
			job.Needs = slices.DeleteFunc(slices.Clone(job.Needs),
				func(need Need) bool { return onTrail[plan.Job(need.Job)] })
		}
		trail = trail[:len(trail)-1]
		onTrail[job] = false
		done[job] = true
		ordered = append(ordered, job)
	}
	for _, job := range plan.Jobs {
		if !done[job] {
			visit(job)
		}
	}
	plan.Jobs = ordered
}
