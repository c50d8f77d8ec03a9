package daemon

// Settings is the configuration that a daemon gets at its launch. Except for SweepOnly, the settings apply only to
// clients on other machines. A client of the daemon's own home sends its settings with its requests.
type Settings struct {
	Offer
	// DiskBudget is the size to which the daemon shrinks the home, by eviction, once such a client has left.
	DiskBudget int64
	// HostLoopback lets the jobs of such clients reach the host's loopback.
	HostLoopback bool
	// Proxies is passed on to the jobs of such clients.
	Proxies Proxies
	// Public is true if such clients have no account on this machine.
	Public bool
	// SweepOnly makes the daemon discard what a dead daemon has left, and end without taking a client.
	SweepOnly bool
}
