// Package stepcall holds the conventions by which a step's LLB refers to what
// lies outside it. The translator writes them; the runner and the daemon read them.
package stepcall

import (
	"net/netip"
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
	// TimeoutVariable hands it to the wrapper, which removes it.
	TimeoutVariable = "INGOT_TIMEOUT"

	// SettingsSecret plus an execution holds what a step on a stock daemon is told.
	SettingsSecret = "ingot.step."
	// PipeFolder is where it finds the pipe for its output.
	PipeFolder = "/dev/ingot-pipe"
	// VolumeMeta is the folder of a cache's volume that holds its marks.
	VolumeMeta = "meta"
	// VolumeWriting has an execution after it, and marks a volume until that step has ended cleanly.
	VolumeWriting = "meta/writing."
	// VolumeEmptiedFor holds the last cold run that has emptied the volume.
	VolumeEmptiedFor = "meta/emptied-for"
	// VolumeExposed marks a volume that a step has used with a secret, or beside a volume with this mark.
	VolumeExposed = "meta/exposed"
	// VolumeData is the folder of a cache's volume that steps see.
	VolumeData = "data"
	// HostName is how a job on Ingot's daemon calls its host.
	HostName = "host.ingot.internal"

	// CheckVariable marks a readiness check. The daemon joins its output on
	// standard output, and reports its failure on standard error and not as an
	// exit code, which would make BuildKit end the whole container.
	CheckVariable = "INGOT_READY_CHECK=1"

	// DescriptionPrefix goes before a process's arguments in BuildKit's description of the snapshot that it left.
	DescriptionPrefix = "mount / from exec "

	program = "ingot"
	// onceMark appears in BuildKit's description of a step's snapshot.
	onceMark = "ingot-once:"
)

// NetworkTokens holds the addresses that stand for jobs' networks. The range is
// reserved, and so never a real host's. Its first address means no network.
var NetworkTokens = netip.MustParsePrefix("240.0.0.0/4")

// LoopbackURL matches the sources of a build that plainly name the daemon's own machine.
// The runner decides on those, and the daemon downloads from its loopback under no other name.
const LoopbackURL = `(?i)^(https?|git)://([^/]*@)?(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])([:/?#]|$)`

// Call identifies a step in its process's arguments.
type Call struct {
	Execution job.Execution
	// Once is true for a step whose filesystem no later run can use.
	Once bool
}

// Args returns the arguments that run a wrapper script, which ends in a newline, with the rest.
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

// Described finds the call in BuildKit's description of a step's snapshot.
func Described(description string) (Call, bool) {
	_, rest, found := strings.Cut(description, "\n "+program+" ")
	name, _, _ := strings.Cut(rest, " ")
	name, once := strings.CutPrefix(name, onceMark)
	return Call{Execution: job.Execution(name), Once: once}, found && strings.HasPrefix(description, DescriptionPrefix)
}
