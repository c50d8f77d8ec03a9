package pipeline

import (
	"slices"
	"strings"
)

// sortByNeeds puts each of the plan's jobs after the jobs that it needs, and otherwise keeps the file's order.
// A need that closes a cycle is reported and dropped.
func (d *decoder) sortByNeeds(plan *Plan) {
	sorter := jobSorter{collector: d.collector, plan: plan, onPath: map[*Job]bool{}, placed: map[*Job]bool{}}
	for _, job := range plan.Jobs {
		sorter.place(job)
	}
	plan.Jobs = sorter.sorted
}

// jobSorter is the state of a depth-first search through needs.
type jobSorter struct {
	*collector
	plan *Plan
	// path holds the names of the jobs that are being placed, each needed by the one before. onPath holds those jobs.
	path   []string
	onPath map[*Job]bool
	// sorted holds the jobs that are placed, in order. placed holds the same jobs.
	sorted []*Job
	placed map[*Job]bool
}

// place appends a job to sorted, after all jobs that it needs.
func (s *jobSorter) place(job *Job) {
	if s.placed[job] {
		return
	}
	s.path = append(s.path, job.Name)
	s.onPath[job] = true

	closesCycle := func(need Need) bool { return s.onPath[s.plan.Job(need.Job)] }
	hasCycle := false
	for _, need := range job.Needs {
		if closesCycle(need) {
			hasCycle = true
			s.failCycle(need)
		} else {
			s.place(s.plan.Job(need.Job))
		}
	}
	if hasCycle {
		// The list is copied because the jobs of one stage share it.
		job.Needs = slices.DeleteFunc(slices.Clone(job.Needs), closesCycle)
	}

	s.path = s.path[:len(s.path)-1]
	s.onPath[job] = false
	s.sorted = append(s.sorted, job)
	s.placed[job] = true
}

func (s *jobSorter) failCycle(need Need) {
	if s.tooManyErrors() {
		return
	}
	s.fail(need.Pos, "jobs need each other in a cycle: "+describeCycle(s.path, need.Job), "remove one of these needs")
}

// describeCycle returns "a -> b -> a" for a path that has the repeated name in it, and leads to that name again.
func describeCycle(path []string, repeated string) string {
	start := slices.Index(path, repeated)
	return strings.Join(path[start:], " -> ") + " -> " + repeated
}
