// Package schedule decides which jobs may start. It does no I/O and keeps no
// time, so the same graph and the same endings always give the same turns.
package schedule

import "github.com/ingot-ci/ingot/job"

// Node is a job and the jobs that it needs. The needs of all nodes form no cycle.
type Node struct {
	Name  string
	Needs []string
}

// Turn is a job all of whose needs have ended.
type Turn struct {
	Job string
	// Skip is the reason why the job must not run, or empty.
	Skip string
}

// Schedule tracks one run. It is not safe for concurrent use.
type Schedule struct {
	nodes      map[string]Node
	dependants map[string][]string
	unmet      map[string]int
	ended      map[string]job.Status
	ready      []string
}

// New starts a run of the nodes.
func New(nodes []Node) *Schedule {
	s := &Schedule{nodes: map[string]Node{}, dependants: map[string][]string{}, unmet: map[string]int{}, ended: map[string]job.Status{}}
	for _, node := range nodes {
		s.nodes[node.Name] = node
		for _, need := range node.Needs {
			s.dependants[need] = append(s.dependants[need], node.Name)
		}
		if s.unmet[node.Name] = len(node.Needs); len(node.Needs) == 0 {
			s.ready = append(s.ready, node.Name)
		}
	}
	return s
}

// Next returns a job's turn, if one is ready. Each turn, a skipped one too,
// must be answered with End.
func (s *Schedule) Next() (Turn, bool) {
	if len(s.ready) == 0 {
		return Turn{}, false
	}
	turn := Turn{Job: s.ready[0]}
	s.ready = s.ready[1:]
	for _, need := range s.nodes[turn.Job].Needs {
		if status := s.ended[need]; status != job.Passed {
			turn.Skip = "it needs " + need + ", which " + pastTense(status)
			break
		}
	}
	return turn, true
}

// End records how a job ended.
func (s *Schedule) End(name string, status job.Status) {
	s.ended[name] = status
	for _, dependant := range s.dependants[name] {
		if s.unmet[dependant]--; s.unmet[dependant] == 0 {
			s.ready = append(s.ready, dependant)
		}
	}
}

func pastTense(status job.Status) string {
	if status == job.Failed {
		return string(status)
	}
	return "was " + string(status)
}
