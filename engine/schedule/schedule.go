// Package schedule decides which jobs may start. It does no I/O and keeps no
// time, so the same graph and the same endings always give the same turns.
package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/job"
)

// Node is a job and the jobs that it needs. The needs of all nodes form no cycle.
type Node struct {
	Name  string
	Needs []Need
	When  job.When
	// Skip is a reason why the job does not run whatever its needs do, or empty.
	Skip string
	// Expected is how long the job is likely to take. One that takes no time has
	// its turn first, and then the one with the longest path ahead of it.
	Expected time.Duration
}

// Need is a job that has to end before another starts.
type Need struct {
	Job string
	// Optional accepts a need that was Omitted.
	Optional bool
}

// Ending is how a job ended, as far as other jobs care.
type Ending int

// The endings. An allowed failure is Passed.
const (
	Passed Ending = iota
	Failed
	// Omitted is a job that a condition kept from running.
	Omitted
	// Blocked is a job without a verdict: a failure kept it from running, or it
	// was cancelled or lost. No need is optional enough to accept that.
	Blocked
)

// Turn is a job all of whose needs have ended.
type Turn struct {
	Job string
	// Skip is the reason why the job must not run, or empty. Ending is then how it ends.
	Skip   string
	Ending Ending
	// Ahead is the length of the longest path that begins with the job.
	Ahead time.Duration
}

// Schedule tracks one run. It is not safe for concurrent use.
type Schedule struct {
	dependants map[string][]*Node
	unmet      map[*Node]int
	ended      map[string]Ending
	// followsFailure holds the jobs that need a failed one, directly or through others.
	followsFailure map[string]bool
	// ahead is the length of the longest path that begins with a node.
	ahead map[*Node]time.Duration
	// ready is in the order of turns.
	ready []*Node
}

// New starts a run of the nodes.
func New(nodes []Node) *Schedule {
	s := &Schedule{
		dependants: map[string][]*Node{},
		unmet:      map[*Node]int{},
		ended:      map[string]Ending{},
		ahead:      map[*Node]time.Duration{},
	}
	s.followsFailure = map[string]bool{}
	for i := range nodes {
		node := &nodes[i]
		for _, need := range node.Needs {
			s.dependants[need.Job] = append(s.dependants[need.Job], node)
		}
		s.unmet[node] = len(node.Needs)
	}
	for i := range nodes {
		if len(nodes[i].Needs) == 0 {
			s.enqueue(&nodes[i])
		}
	}
	return s
}

func (s *Schedule) pathFrom(node *Node) time.Duration {
	length, known := s.ahead[node]
	if !known {
		for _, dependant := range s.dependants[node.Name] {
			length = max(length, s.pathFrom(dependant))
		}
		length += node.Expected
		s.ahead[node] = length
	}
	return length
}

// enqueue puts a node behind those that are as urgent.
func (s *Schedule) enqueue(node *Node) {
	at, _ := slices.BinarySearchFunc(s.ready, node, func(queued, node *Node) int {
		if queued.Expected == 0 || node.Expected > 0 && s.pathFrom(queued) >= s.pathFrom(node) {
			return -1
		}
		return 1
	})
	s.ready = slices.Insert(s.ready, at, node)
}

// Next returns a job's turn, if one is ready. Each turn, a skipped one too,
// must be answered with End.
func (s *Schedule) Next() (Turn, bool) {
	if len(s.ready) == 0 {
		return Turn{}, false
	}
	node := s.ready[0]
	s.ready = s.ready[1:]

	var failed, blocked, omitted string
	for _, need := range node.Needs {
		switch ending := s.ended[need.Job]; {
		case ending == Failed:
			failed = cmp.Or(failed, "it needs "+need.Job+", which failed")
		case ending == Blocked:
			blocked = cmp.Or(blocked, "it needs "+need.Job+", which did not pass")
		case ending == Omitted && !need.Optional:
			omitted = cmp.Or(omitted, "it needs "+need.Job+", which was skipped")
		}
	}
	turn := Turn{Job: node.Name, Skip: node.Skip, Ending: Omitted, Ahead: s.pathFrom(node)}
	switch {
	case node.When == job.WhenPassed:
		turn.Skip = cmp.Or(node.Skip, failed, blocked, omitted)
	case node.When == job.WhenFailed && !s.followsFailure[node.Name]:
		turn.Skip = cmp.Or(node.Skip, "it runs only when a job before it fails")
	}
	// A job that is left out must not hide a failure from those that follow it.
	if failed != "" || blocked != "" {
		turn.Ending = Blocked
	}
	return turn, true
}

// End records how a job ended.
func (s *Schedule) End(name string, ending Ending) {
	s.ended[name] = ending
	for _, dependant := range s.dependants[name] {
		if ending == Failed || s.followsFailure[name] {
			s.followsFailure[dependant.Name] = true
		}
		s.unmet[dependant]--
		if s.unmet[dependant] == 0 {
			s.enqueue(dependant)
		}
	}
}
