// Package stepcall holds the conventions by which a step's LLB refers to what
// lies outside it. The translator writes them; the runner and the daemon read them.
package stepcall

import (
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/job"
)

const (
	// Store is the name under which a session offers its blobs.
	Store = "ingot"
	// TimeoutSecret holds the seconds that a step has left. No pipeline can
	// give a secret this name.
	TimeoutSecret = "ingot.timeout"

	program = "ingot"
	// onceMark appears in BuildKit's description of a step's snapshot.
	onceMark = "ingot-once:"
)

// Call identifies a step in its process's arguments.
type Call struct {
	Execution job.Execution
	// Once is true for a step whose filesystem no later run can use.
	Once bool
}

// Args returns the arguments that run a wrapper script with the rest.
func (c Call) Args(wrapper string, rest []string) []string {
	name := string(c.Execution)
	if c.Once {
		name = onceMark + name
	}
	return slices.Concat([]string{"/bin/sh", "-c", wrapper, program, name}, rest)
}

// Parse finds the call in a process's arguments, which may start with an emulator.
func Parse(args []string) (Call, bool) {
	i := slices.Index(args, program)
	if i < 3 || i+1 >= len(args) || args[i-2] != "-c" {
		return Call{}, false
	}
	name, once := strings.CutPrefix(args[i+1], onceMark)
	return Call{Execution: job.Execution(name), Once: once}, true
}

// IsOnce reports whether BuildKit's description of a snapshot is that of a
// step whose Call had Once set.
func IsOnce(description string) bool {
	return strings.HasPrefix(description, "mount / from exec ") && strings.Contains(description, " "+program+" "+onceMark)
}
