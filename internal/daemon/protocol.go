// Package daemon starts and talks to a home's embedded BuildKit daemon.
// Package server is the other end.
package daemon

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/job"
)

// These three methods are the only ones used across versions of ingot, so
// their fields must keep their names and meanings.
const (
	// MethodAttach keeps the daemon from being replaced while the call lasts.
	MethodAttach Method[AttachRequest, AttachReply] = "Attach"
	// MethodStatus describes the daemon.
	MethodStatus Method[None, Status] = "Status"
	// MethodStop ends the daemon, and with it all running steps.
	MethodStop Method[None, Status] = "Stop"
)

// Protocol is the version of the other methods. A home's own daemon must be the
// same build as its client, and one on another machine must speak this version.
const Protocol = 2

// The other methods.
const (
	// MethodLock holds a lock while the call lasts.
	MethodLock Method[LockRequest, LockReply] = "Lock"
	// MethodWatch allows one execution of a step, and reports on it.
	MethodWatch Method[WatchRequest, StepReport] = "Watch"
	// MethodNetwork gives a job a network of its own while the call lasts.
	MethodNetwork Method[NetworkRequest, NetworkReply] = "Network"
	// MethodReached takes a network's token, and reports its connections to the outside since the last call.
	MethodReached Method[netip.Addr, Reached] = "Reached"
	// MethodAbandon says that no later run will use the filesystem of an execution that has passed.
	MethodAbandon Method[job.Execution, None] = "Abandon"
	// MethodDropLayers says that no later build will use the layers of a generation.
	MethodDropLayers Method[string, None] = "DropLayers"
	// MethodDiscard deletes the filesystems that no later run can use.
	MethodDiscard Method[None, None] = "Discard"
	// MethodTrim evicts from the store and from BuildKit.
	MethodTrim Method[budget.Policy, budget.Report] = "Trim"
)

// NotWatched is in the error of a step that BuildKit tried to execute without a Watch.
const NotWatched = "ingot: this execution was not asked for"

// MaxExport is one byte more than a step may write to $INGOT_ENV or $INGOT_OUTPUT.
const MaxExport = 512<<10 + 1

// None is a request or reply without content.
type None struct{}

// Status describes a running daemon.
type Status struct {
	Version     string    `json:"version"`
	Build       string    `json:"build"`
	Started     time.Time `json:"started"`
	Rootless    bool      `json:"rootless"`
	Snapshotter string    `json:"snapshotter"`
	// BuildKit and Runtime, which is runc, are versions.
	BuildKit string `json:"buildkit"`
	Runtime  string `json:"runtime"`
	// Clients counts the commands that are attached.
	Clients int `json:"clients"`
	// PID is filled in by the client, as the daemon sees itself as PID 1.
	PID int `json:"pid"`
	// Running counts the containers, and Free the bytes left on the home's disk.
	Running int   `json:"running"`
	Free    int64 `json:"free"`
	Offer
}

// Offer is what a daemon's own settings say to clients on other machines.
type Offer struct {
	Capabilities []string `json:"capabilities,omitempty"`
	Slots        int      `json:"slots,omitempty"`
	Privileged   bool     `json:"privileged,omitempty"`
}

// Settings is what a daemon is told when it is launched. It applies to clients on other machines.
type Settings struct {
	Offer
	DiskBudget   int64
	HostLoopback bool
	Proxies      Proxies
	// Public is true where such clients have no account on this machine.
	Public bool
	// SweepOnly makes the daemon discard what a dead one has left, and end without taking a client.
	SweepOnly bool
}

// AttachRequest introduces a client.
type AttachRequest struct {
	// Build is set by a client of the daemon's own home, and Protocol by any other.
	Build    string `json:"build"`
	Protocol int    `json:"protocol,omitempty"`
	// DiskBudget is what the daemon trims to once the client has left.
	DiskBudget int64 `json:"disk_budget"`
}

// AttachReply turns away a client of another build. If the daemon is idle, it
// then stops.
type AttachReply struct {
	Accepted bool   `json:"accepted"`
	Stopping bool   `json:"stopping"`
	Status   Status `json:"status"`
}

// WatchRequest announces an execution before it is solved.
type WatchRequest struct {
	Execution job.Execution
	// Step is the same for this step of this job in every run.
	Step string
	// Caches holds the paths of the step's cache mounts.
	Caches []string
	// Recipe and Variables say when what is in them is outdated; see mtimes.Step.
	Recipe, Variables string
	// ColdRun is the run for which they are emptied once, or empty.
	ColdRun string
	// Exposed is true where the step may have a secret to leave in them, and Secrets holds the values that are known.
	Exposed bool
	Secrets []string
	// Network is the job's, unless it has none.
	Network netip.Addr
	// Env overrides the variables in the LLB. Earlier steps wrote it, and it may hold secrets.
	Env []string
	// Interactive passes each Input to the process, and Terminal gives that a terminal.
	Interactive, Terminal bool
}

// Input is keys, the end of them, the terminal's size, or the wish to cancel.
type Input struct {
	Data          []byte
	End           bool
	Rows, Columns uint32
	// Cancel sends TERM to the step's processes, and KILL after a grace.
	Cancel bool
}

// NetworkRequest describes a job's network.
type NetworkRequest struct {
	Services []string
	Outbound bool
	// HostLoopback lets the job reach all of the host's loopback, and HostPorts just those addresses.
	HostLoopback bool
	HostPorts    []netip.AddrPort
	// Env is added to each process that does not set those variables itself.
	Env []string
	// Proxies holds those that Env names.
	Proxies []Endpoint
	// HostDecides has the daemon's own settings stand for the four above.
	HostDecides bool
}

// Endpoint is a TCP port of a host, as a job calls it.
type Endpoint struct {
	Host string
	Port uint16
}

// NetworkReply names the network, or says why the host cannot make one.
type NetworkReply struct {
	// Token is an address that leads nowhere. A container joins the network by
	// having it among its extra hosts, the one thing that every kind of request
	// can carry outside BuildKit's key. A service also has its name as host name.
	Token netip.Addr
	// Shared is the cause for which the job gets the host's network, or empty.
	Shared string
	// HostLoopback says what was decided.
	HostLoopback bool
}

// StepReport is one piece of news on an execution. The first is empty, and
// says that the daemon is ready for it.
type StepReport struct {
	Started bool   `json:",omitempty"`
	Output  []byte `json:",omitempty"`
	Exit    *Exit  `json:",omitempty"`
}

// Exit is the end of a step's process. BuildKit sees every exit as a success,
// and so keeps the filesystem that a failed step left.
type Exit struct {
	Code                  int
	DiskFull, OutOfMemory bool
	// Env and Outputs are the files $INGOT_ENV and $INGOT_OUTPUT, cut off after MaxExport bytes.
	Env, Outputs []byte
	// Leaked holds the paths of the cache mounts to which the step wrote a secret.
	Leaked []string
	// Disturbed is true where the step has shared a cache mount with one that was cut off, and may have read what that left.
	// Spared is true where it has had an empty folder in the place of one.
	Disturbed, Spared bool
}

// TimedOutCode is the exit code of a step that its wrapper has ended.
const TimedOutCode = 124

// CutOff reports whether the step was ended from outside, and so may have left its writes half done.
func (e *Exit) CutOff() bool {
	// A shell reports a signal as 128 plus its number, and Linux has 64 of them.
	bySignal := e.Code > 128 && e.Code <= 128+64
	return bySignal || e.Code == TimedOutCode || e.OutOfMemory || e.DiskFull
}

// Files locates what a home's daemon keeps on disk.
type Files struct {
	Dir string
}

// FilesOf returns the files of a home's daemon.
func FilesOf(h home.Home) Files { return Files{Dir: h.Daemon()} }

// Socket is the daemon's address.
func (f Files) Socket() string { return filepath.Join(f.Dir, "ingot.sock") }

// Log is where a daemon that was started on demand writes.
func (f Files) Log() string { return filepath.Join(f.Dir, "daemon.log") }

// Lock is held for as long as a daemon lives.
func (f Files) Lock() string { return filepath.Join(f.Dir, "daemon.lock") }

// BuildKit is BuildKit's state.
func (f Files) BuildKit() string { return filepath.Join(f.Dir, "buildkit") }

// Devices holds CDI descriptions, beside the system's.
func (f Files) Devices() string { return filepath.Join(filepath.Dir(f.Dir), "cdi") }

// WithSocket calls use with a short path of the socket. An address has at most
// 107 bytes, which a deep home exceeds.
func (f Files) WithSocket(use func(path string) error) error {
	dir, err := os.Open(f.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(f.Socket())))
}
