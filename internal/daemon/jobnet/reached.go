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
	// maxHosts bounds one report. Further hosts count as job.UnknownHost.
	maxHosts = 64
	// maxNames bounds the memory of a job that looks up very many names. Further addresses stay nameless.
	maxNames = 1 << 16
)

// plainHost matches names and IP addresses. A member chooses this text, and it ends up in messages.
var plainHost = regexp.MustCompile(`^[\w.:-]{1,253}$`)

// Reached is what the members of a network have connected to outside it.
// The names are spelt as the members spelt them.
type Reached struct {
	BySteps, ByServices []job.Host
}

type hostSet map[job.Host]bool

func (s hostSet) add(host job.Host) {
	if len(s) >= maxHosts && !s[host] {
		host = job.UnknownHost
	}
	s[host] = true
}

// outsideLog notes whom the members try to reach. An attempt that fails counts
// too, as the step might have done something else had it succeeded.
type outsideLog struct {
	proxies []Endpoint

	mu sync.Mutex
	// names holds the name that was last resolved to each address.
	names               map[netip.Addr]string
	bySteps, byServices hostSet
	// lasting holds the open flows of services, which any later step may use.
	lasting map[*contact]bool
	// unanswered holds the lookups that are under way.
	unanswered map[*contact]bool
}

func newOutsideLog(proxies []Endpoint) *outsideLog {
	return &outsideLog{
		proxies:    slices.Clone(proxies),
		names:      map[netip.Addr]string{Gateway: stepcall.HostName},
		bySteps:    hostSet{},
		byServices: hostSet{},
		lasting:    map[*contact]bool{},
		unanswered: map[*contact]bool{},
	}
}

// take returns what was reached since the last call.
func (l *outsideLog) take() Reached {
	l.mu.Lock()
	defer l.mu.Unlock()
	// To a member that has given up waiting, the lookup has failed.
	for lookup := range l.unanswered {
		lookup.count()
	}
	clear(l.unanswered)
	reached := Reached{BySteps: slices.Sorted(maps.Keys(l.bySteps)), ByServices: slices.Sorted(maps.Keys(l.byServices))}
	clear(l.bySteps)
	clear(l.byServices)
	for open := range l.lasting {
		l.byServices.add(open.latest)
	}
	return reached
}

func (l *outsideLog) learn(address netip.Addr, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if address != Gateway && len(l.names) < maxNames {
		l.names[address] = name
	}
}

// nameOf returns the name by which the members know an address, or else the address.
func (l *outsideLog) nameOf(address netip.Addr) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if name, known := l.names[address]; known {
		return name
	}
	return address.String()
}

func (l *outsideLog) isProxy(to netip.AddrPort) bool {
	name := l.nameOf(to.Addr())
	return slices.ContainsFunc(l.proxies, func(proxy Endpoint) bool {
		return proxy.Port == to.Port() && (strings.EqualFold(proxy.Host, name) || proxy.Host == to.Addr().String())
	})
}

// contact is one flow of a member.
type contact struct {
	log         *outsideLog
	fromService bool
	// latest is the host that the flow leads to. Through a proxy, that can change.
	latest job.Host
}

// open begins a flow, which the caller must close.
func (l *outsideLog) open(from netip.Addr) *contact {
	return &contact{log: l, fromService: from != memberAddress(0)}
}

// reach notes that the flow leads to a host, given by its name or its address.
func (c *contact) reach(name string) {
	if address, err := netip.ParseAddr(name); err == nil {
		name = c.log.nameOf(address.Unmap())
	}
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.latest = hostNamed(name)
	c.count()
	if c.fromService {
		c.log.lasting[c] = true
	}
}

// await notes that the flow is the lookup of a name, which settle will judge.
func (c *contact) await(name string) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.latest = hostNamed(name)
	c.log.unanswered[c] = true
}

// settle ends a lookup. One that a report has had already does not count again.
func (c *contact) settle(counts bool) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if c.log.unanswered[c] && counts {
		c.count()
	}
	delete(c.log.unanswered, c)
}

// count puts the flow's host into the next report. The caller holds the log's lock.
func (c *contact) count() {
	if c.fromService {
		c.log.byServices.add(c.latest)
	} else {
		c.log.bySteps.add(c.latest)
	}
}

func (c *contact) close() {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	delete(c.log.lasting, c)
}

func hostNamed(name string) job.Host {
	name = strings.TrimSuffix(name, ".")
	if !plainHost.MatchString(name) {
		return job.UnknownHost
	}
	return job.Host(name)
}
