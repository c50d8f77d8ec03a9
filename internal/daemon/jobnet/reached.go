package jobnet

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

const (
	// maxHosts bounds the hosts in one report. Further hosts count as job.UnknownHost.
	maxHosts = 64
	// maxNames bounds the memory for a job that looks up very many names. Further addresses stay nameless.
	maxNames = 1 << 16
)

// plainHost matches the names and IP addresses that are safe to show. A member chooses a host's name, and the name
// ends up in messages.
var plainHost = regexp.MustCompile(`^[\w.:-]{1,253}$`)

// Reached is a report of the hosts outside a network that its members have connected to. The names are spelt as the
// members spelt them.
type Reached struct {
	BySteps    []job.Host
	ByServices []job.Host
}

type hostSet map[job.Host]bool

func (s hostSet) add(host job.Host) {
	if len(s) >= maxHosts && !s[host] {
		host = job.UnknownHost
	}
	s[host] = true
}

func (s hostSet) sorted() []job.Host {
	return slices.Sorted(maps.Keys(s))
}

// reachLog records the hosts that the members try to reach. An attempt that fails counts too, as the step might have
// done something else had the attempt succeeded.
type reachLog struct {
	proxies []Endpoint

	mu sync.Mutex
	// names holds the name that was last resolved to each address.
	names map[netip.Addr]string
	// bySteps and byServices hold the hosts for the next report.
	bySteps    hostSet
	byServices hostSet
	// serviceConnections holds the open connections of services. A later step may use any, so all are in each report.
	serviceConnections map[*tracker]bool
	// pendingLookups holds the lookups that have no answer yet.
	pendingLookups map[*tracker]bool
}

func newReachLog(proxies []Endpoint) *reachLog {
	return &reachLog{
		proxies:            slices.Clone(proxies),
		names:              map[netip.Addr]string{Gateway: stepcall.HostName},
		bySteps:            hostSet{},
		byServices:         hostSet{},
		serviceConnections: map[*tracker]bool{},
		pendingLookups:     map[*tracker]bool{},
	}
}

// take returns the report of what was reached since the last call, and starts the next report.
func (l *reachLog) take() Reached {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A lookup without an answer counts as failed, as the member may have given up waiting for it.
	for lookup := range l.pendingLookups {
		lookup.addToReport()
	}
	clear(l.pendingLookups)
	report := Reached{BySteps: l.bySteps.sorted(), ByServices: l.byServices.sorted()}

	clear(l.bySteps)
	clear(l.byServices)
	for connection := range l.serviceConnections {
		l.byServices.add(connection.host)
	}
	return report
}

// learnName records that a lookup of the name has given the address.
func (l *reachLog) learnName(address netip.Addr, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if address != Gateway && len(l.names) < maxNames {
		l.names[address] = name
	}
}

// nameOf returns the name by which the members know an address, or else the address itself.
func (l *reachLog) nameOf(address netip.Addr) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if name, known := l.names[address]; known {
		return name
	}
	return address.String()
}

// hostOf returns the host that a name or an address stands for in a report.
func (l *reachLog) hostOf(name string) job.Host {
	if address, err := netip.ParseAddr(name); err == nil {
		name = l.nameOf(address.Unmap())
	}
	return hostNamed(name)
}

// isProxy reports whether a destination is one of the policy's proxies, by its name or by its address.
func (l *reachLog) isProxy(to netip.AddrPort) bool {
	name := l.nameOf(to.Addr())
	return slices.ContainsFunc(l.proxies, func(proxy Endpoint) bool {
		return proxy.Port == to.Port() && (strings.EqualFold(proxy.Host, name) || proxy.Host == to.Addr().String())
	})
}

// tracker records in the log where one connection, datagram or lookup of a member leads.
type tracker struct {
	log         *reachLog
	fromService bool
	// host is where the traffic leads at present. On a connection to a proxy, it changes with each request.
	host job.Host
}

// track returns a tracker for traffic from a member. The caller ends it with close or, for a lookup, with endLookup.
func (l *reachLog) track(from netip.Addr) *tracker {
	return &tracker{log: l, fromService: from != memberAddress(0)}
}

// reach records that the traffic leads to a host, given by its name or its address.
func (t *tracker) reach(name string) {
	host := t.log.hostOf(name)
	t.log.mu.Lock()
	defer t.log.mu.Unlock()
	t.host = host
	t.addToReport()
	if t.fromService {
		t.log.serviceConnections[t] = true
	}
}

// close records that the connection has ended.
func (t *tracker) close() {
	t.log.mu.Lock()
	defer t.log.mu.Unlock()
	delete(t.log.serviceConnections, t)
}

// beginLookup records that the traffic is the lookup of a name. Whether it counts is decided in endLookup.
func (t *tracker) beginLookup(name string) {
	t.log.mu.Lock()
	defer t.log.mu.Unlock()
	t.host = hostNamed(name)
	t.log.pendingLookups[t] = true
}

// endLookup ends a lookup, and adds its name to the report if it counts. A lookup that was in an earlier report while
// it waited does not count again.
func (t *tracker) endLookup(counts bool) {
	t.log.mu.Lock()
	defer t.log.mu.Unlock()
	if t.log.pendingLookups[t] && counts {
		t.addToReport()
	}
	delete(t.log.pendingLookups, t)
}

// addToReport puts the tracker's host into the next report. The caller holds the log's mutex.
func (t *tracker) addToReport() {
	if t.fromService {
		t.log.byServices.add(t.host)
	} else {
		t.log.bySteps.add(t.host)
	}
}

// hostNamed returns job.UnknownHost for a name that is not safe to show.
func hostNamed(name string) job.Host {
	name = strings.TrimSuffix(name, ".")
	if !plainHost.MatchString(name) {
		return job.UnknownHost
	}
	return job.Host(name)
}
