// Package daemon is the client of a daemon, which runs the steps of jobs. It starts, replaces and stops the home's
// own daemon, connects to daemons on other hosts, and defines the protocol that Ingot's daemon speaks beside
// BuildKit's. Package serve is the daemon itself.
package daemon

import (
	"net/netip"
	"time"

	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// All messages travel as JSON, so the name of a field without a tag is part of the protocol.

// These three methods are the only ones that are used across versions of Ingot, so the fields of their messages must
// keep their names and meanings for ever.
const (
	// MethodAttach introduces a client, and keeps the daemon from being replaced while the call lasts.
	MethodAttach Method[AttachRequest, AttachReply] = "Attach"
	// MethodStatus describes the daemon.
	MethodStatus Method[None, Status] = "Status"
	// MethodStop ends the daemon, and with it all running steps.
	MethodStop Method[None, Status] = "Stop"
)

// Protocol is the version of the other methods. A daemon on another machine must speak its client's version. A home's
// own daemon must even be the same build as its client.
const Protocol = 3

// These methods belong to one version of the Protocol.
const (
	// MethodLock holds a lock while the call lasts.
	MethodLock Method[LockRequest, LockReply] = "Lock"
	// MethodWatch allows one execution of a step while the call lasts, and reports on that execution.
	MethodWatch Method[WatchRequest, StepReport] = "Watch"
	// MethodNetwork gives a job a network of its own while the call lasts.
	MethodNetwork Method[NetworkRequest, NetworkReply] = "Network"
	// MethodReached takes a network's token, and reports the network's connections to the outside since the last call.
	MethodReached Method[netip.Addr, Reached] = "Reached"
	// MethodAbandon says that no later run will use the filesystem of an execution that has passed.
	MethodAbandon Method[job.Execution, None] = "Abandon"
	// MethodDropLayers takes the generation of an image build, and says that no later build will use its layers.
	MethodDropLayers Method[string, None] = "DropLayers"
	// MethodDiscard deletes the filesystems that no later run can use.
	MethodDiscard Method[None, None] = "Discard"
	// MethodTrim evicts from the store and from BuildKit.
	MethodTrim Method[budget.Policy, budget.Report] = "Trim"
)

// None is a request or a reply without content.
type None struct{}

// Status describes a running daemon.
type Status struct {
	// Version is the daemon's release of Ingot, and Build identifies its exact binary.
	Version     string    `json:"version"`
	Build       string    `json:"build"`
	Started     time.Time `json:"started"`
	Rootless    bool      `json:"rootless"`
	Snapshotter string    `json:"snapshotter"`
	// BuildKit and Runtime are the versions of BuildKit and of runc.
	BuildKit string `json:"buildkit"`
	Runtime  string `json:"runtime"`
	// Clients counts the commands that are attached.
	Clients int `json:"clients"`
	// PID is filled in by the client, as the daemon sees itself as PID 1.
	PID int `json:"pid"`
	// Running counts the containers that are running.
	Running int `json:"running"`
	// Free is the number of bytes left on the home's disk.
	Free int64 `json:"free"`
	Offer
}

// Offer is what a daemon's configuration offers to clients on other machines.
type Offer struct {
	// Capabilities holds the names that a job's runs-on can ask for.
	Capabilities []string `json:"capabilities,omitempty"`
	// Slots is how many jobs of all clients together may run at once, or 0 for no limit.
	Slots int `json:"slots,omitempty"`
	// Privileged is true if such clients may run privileged steps.
	Privileged bool `json:"privileged,omitempty"`
}

// AttachRequest introduces a client.
type AttachRequest struct {
	// Build is set by a client of the daemon's own home, and Protocol by any other client.
	Build    string `json:"build"`
	Protocol int    `json:"protocol,omitempty"`
	// DiskBudget is the size to which the daemon shrinks the home, by eviction, once the client has left.
	DiskBudget int64 `json:"disk_budget"`
}

// AttachReply accepts a client, or turns away one of another build or protocol.
type AttachReply struct {
	Accepted bool `json:"accepted"`
	// Stopping is true if the daemon is ending, as an idle one does to make way for another build.
	Stopping bool   `json:"stopping"`
	Status   Status `json:"status"`
}

// LockRequest asks for a named lock.
//
// A lock has numbered slots. A request without a Group and a Limit gets slot 0, and is the lock's only holder.
type LockRequest struct {
	Name string
	// Group lets the request share a slot with others of its group. Each other group gets a slot of its own.
	Group string
	// Limit lets that many requests hold the lock at once, each alone in its slot.
	Limit int
	// Holder and Optional come from the cas.Claim. Client.Lock fills them in.
	Holder   cas.Holder
	Optional bool
}

// LockReply either grants a lock, or says that the request has to wait.
type LockReply struct {
	// Waiting is true if the request has to wait for Holder. Such a reply comes again whenever Holder changes.
	Waiting bool
	Holder  cas.Holder
	// Slot and Overtook become Lock.Slot and Lock.Bypassed. Overtook has nothing to do with the overtaking of runs.
	Slot     int `json:"Lane"`
	Overtook bool
	// WantsHeartbeats asks for an empty Input at each heartbeat. An older daemon would mistake such an Input for a
	// hang-up.
	WantsHeartbeats bool
}

// WatchRequest announces the execution of a step, before the client has BuildKit solve the step.
type WatchRequest struct {
	Execution job.Execution
	// Step identifies this step of this job in every run.
	Step string
	// Caches holds the paths of the step's cache mounts.
	Caches []string
	// Recipe, Command and Variables say when the content of the cache mounts is outdated; see mtimes.Step.
	Recipe    string
	Command   string
	Variables string
	// WatchCaches asks for Exit.Intact, which costs two walks of each cache mount.
	WatchCaches bool
	// ColdRun names a run for which the cache mounts are to be emptied, once. It is empty in all other runs.
	ColdRun string
	// Exposed is true if the step may have a secret to leave in its cache mounts.
	Exposed bool
	// Secrets holds the values of those secrets, as far as the client knows them.
	Secrets []string
	// Network is the token of the job's network. It is the zero address for a job without a network.
	Network netip.Addr
	// Env overrides the variables in the LLB. Earlier steps have written it, and it may hold secrets.
	Env []string
	// Interactive passes the client's keys to the step's process, and Terminal gives the process a terminal.
	Interactive bool
	Terminal    bool
}

// Input is a message that a client sends during a call. For a step, it is one of: keys, the end of the keys, the
// terminal's size, or a cancellation. For a lock it is an empty heartbeat, and for a network an empty approval.
type Input struct {
	// Data goes to the step's standard input, and End closes that.
	Data []byte
	End  bool
	// Rows and Columns are the terminal's new size, unless they are 0.
	Rows    uint32
	Columns uint32
	// Cancel sends TERM to the step's processes, and KILL after a grace period.
	Cancel bool
}

// StepReport is one message about an execution. The first is empty, and says that the daemon is ready for the step.
type StepReport struct {
	Started bool   `json:",omitempty"`
	Output  []byte `json:",omitempty"`
	Exit    *Exit  `json:",omitempty"`
}

// MaxExport is how many bytes are read from $INGOT_ENV and from $INGOT_OUTPUT. It is the size limit plus one, so
// reading that many bytes shows that the file is too large.
const MaxExport = 512<<10 + 1

// TimedOutCode is the exit code of a step that its wrapper script has ended, at its time-out or on cancellation.
const TimedOutCode = 124

// Exit describes the end of a step's process. BuildKit is told that every exit is a success, so that it keeps the
// filesystem that a failed step has left.
type Exit struct {
	Code        int
	DiskFull    bool
	OutOfMemory bool
	// Env and Outputs are the content of $INGOT_ENV and $INGOT_OUTPUT, each cut off after MaxExport bytes.
	Env     []byte
	Outputs []byte
	// Leaked holds the paths of the cache mounts to which the step wrote a secret.
	Leaked []string
	// Intact holds the paths of the watched cache mounts in which no file was replaced or removed during the step.
	Intact []string
	// Disturbed is true if the step shared a cache mount with a step that was cut off, and so may have read files
	// that were half written.
	Disturbed bool
	// Spared is true if the step got an empty spare folder in place of a cache mount that held half-written files.
	Spared bool
}

// CutOff reports whether the step was ended from outside, and so may have left its writes half done.
func (e *Exit) CutOff() bool {
	// A shell reports a signal as 128 plus its number.
	const signalBase, lastSignal = 128, 64
	bySignal := e.Code > signalBase && e.Code <= signalBase+lastSignal
	return bySignal || e.Code == TimedOutCode || e.OutOfMemory || e.DiskFull
}

// NetworkRequest describes a job's network.
type NetworkRequest struct {
	// Services holds the names of the job's services.
	Services []string
	// Outbound lets the job reach hosts outside its network.
	Outbound bool
	// HostLoopback lets the job reach all of the host's loopback, and HostPorts just those addresses on it.
	HostLoopback bool
	HostPorts    []netip.AddrPort
	// Env holds variables for each process of the job that does not set them itself.
	Env []string
	// Proxies holds the proxies that Env names.
	Proxies []Endpoint
	// HostDecides replaces HostLoopback, HostPorts, Env and Proxies with the daemon's own settings.
	HostDecides bool
	// AsksApproval holds back traffic to each further host until the client has approved it; see NetworkReply.Asks.
	AsksApproval bool
}

// Endpoint is a TCP port of a host. The host has the name or address by which a job knows it.
type Endpoint struct {
	Host string
	Port uint16
}

// NetworkReply names a job's network.
type NetworkReply struct {
	// Token is an address that leads nowhere. A container joins the network by having the token among its extra
	// hosts, which is the one thing that every kind of request to BuildKit can carry outside its cache key. A
	// service's container also has the service's name as its host name.
	Token netip.Addr
	// Shared is empty if the job has a network of its own. Otherwise it says why the job gets the host's network.
	Shared string
	// HostLoopback says whether the job may reach the host's loopback.
	HostLoopback bool
	// Asks is the only field of each reply after the first. It is a host that the job is about to reach. The client
	// approves with an empty Input, which holds until its next call of MethodReached.
	Asks job.Host `json:",omitempty"`
}

// Reached holds the hosts outside a job that the job's containers have connected to.
type Reached struct {
	BySteps    []job.Host
	ByServices []job.Host
}
