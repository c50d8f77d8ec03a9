// Package stepcall holds the conventions by which a step's LLB refers to things outside it: the execution that it
// belongs to, the store, its time-out, its network and its cache mounts. Package translate writes them, and the
// sandboxes and the daemon read them.
//
// This package is not stable: only pipeline and job keep their exported names.
package stepcall

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/job"
)

// Store is the name under which a BuildKit session offers the blobs of the home's store.
const Store = "ingot"

// A step gets its time-out as a secret, which keeps the value out of BuildKit's cache key.
const (
	// TimeoutSecret is the secret that holds the seconds that a step has left. No pipeline can use this name.
	TimeoutSecret = "ingot.timeout"
	// TimeoutVariable is the variable in which the wrapper script finds those seconds. The wrapper unsets it.
	TimeoutVariable = "INGOT_TIMEOUT"
)

// These are used only on a stock daemon.
const (
	// SettingsSecret, followed by an execution, names the secret that holds the settings of stock.sh.
	SettingsSecret = "ingot.step."
	// PipeFolder is the folder in which a step finds the named pipe for its output.
	PipeFolder = "/dev/ingot-pipe"
)

// A volume is the folder that BuildKit keeps for one cache mount. These are paths inside a volume.
const (
	// VolumeData is the folder that steps see at the path of the cache mount.
	VolumeData = "data"
	// VolumeMeta is the folder of the marker files below.
	VolumeMeta = "meta"
	// VolumeWriting, followed by an execution, is a file that exists from the start of that step until its clean end.
	VolumeWriting = "meta/writing."
	// VolumeEmptiedFor is a file that names the last cold run that emptied the volume.
	VolumeEmptiedFor = "meta/emptied-for"
	// VolumeExposed is a file that marks a volume as possibly holding a secret, which keeps the volume out of the
	// shared cache. It is created when a step mounts the volume and either has a secret or also mounts a marked volume.
	VolumeExposed = "meta/exposed"
)

// HostName is the name under which a job on Ingot's daemon reaches its host.
const HostName = "host.ingot.internal"

// CheckVariable is in the environment of a service's readiness check. For such a process, the daemon joins both
// output streams on standard output, and reports a failure on standard error. An exit code would make BuildKit end
// the service's whole container.
const CheckVariable = "INGOT_READY_CHECK=1"

// NetworkTokens holds the addresses that stand for the networks of jobs. The range is reserved, so no real host has
// one of them. Its first address means that the job has no network.
var NetworkTokens = netip.MustParsePrefix("240.0.0.0/4")

// LoopbackURL is a regular expression for the URLs in a Dockerfile that plainly name the daemon's own machine. The
// client decides whether a build may use those. The daemon itself refuses any other URL that leads to its loopback.
const LoopbackURL = `(?i)^(https?|git)://([^/]*@)?(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])([:/?#]|$)`

// DescriptionPrefix starts BuildKit's description of the snapshot that a process has left. The process's arguments
// follow it.
const DescriptionPrefix = "mount / from exec "

const (
	// scriptName is the wrapper script's $0, by which Parse and ParseDescription find the call.
	scriptName = "ingot"
	// unrepeatablePrefix goes before the execution in the arguments of a call that is Unrepeatable.
	unrepeatablePrefix = "ingot-once:"
)

// Call identifies the execution of a step. It is written into the arguments of the step's process, which BuildKit
// shows to its executor and repeats in the description of the step's snapshot.
type Call struct {
	Execution job.Execution
	// Unrepeatable is true for a step whose filesystem no later run can use.
	Unrepeatable bool
}

// Args returns the arguments of a process that runs a wrapper script, which must end in a newline. The script gets
// the call as its first argument, and then the rest.
func (c Call) Args(wrapper string, rest []string) []string {
	encoded := string(c.Execution)
	if c.Unrepeatable {
		encoded = unrepeatablePrefix + encoded
	}
	return slices.Concat([]string{"/bin/sh", "-c", wrapper, scriptName, encoded}, rest)
}

func decodeCall(encoded string) Call {
	execution, unrepeatable := strings.CutPrefix(encoded, unrepeatablePrefix)
	return Call{Execution: job.Execution(execution), Unrepeatable: unrepeatable}
}

// Parse finds the call in a process's arguments, which may start with an emulator. It returns false for a process
// that is not a step.
func Parse(args []string) (Call, bool) {
	// The shell, its -c and the script come before the script's name.
	const leadingArgs = 3
	i := slices.Index(args, scriptName)
	if i < leadingArgs || i+1 >= len(args) || args[i-2] != "-c" {
		return Call{}, false
	}
	return decodeCall(args[i+1]), true
}

// ParseDescription finds the call in BuildKit's description of a snapshot. It returns false if no step has left the
// snapshot.
func ParseDescription(description string) (Call, bool) {
	_, afterName, found := strings.Cut(description, "\n "+scriptName+" ")
	encoded, _, _ := strings.Cut(afterName, " ")
	return decodeCall(encoded), found && strings.HasPrefix(description, DescriptionPrefix)
}
