package runner

import (
	"context"
	"encoding/binary"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/moby/buildkit/worker/label"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/job"
)

// A stock daemon has no gateway of Ingot's. With a bridge, though, each container
// has a network namespace, whose tables tell whether it has sent anything out, if not where to.

// networkWatch is the way in which a step's prologue watches its network.
type networkWatch string

const (
	// watchNothing is for a step on the machine's own network, where all programs count together.
	watchNothing networkWatch = "nothing"
	// watchCounters is for a step that has no one to talk to but the outside.
	watchCounters networkWatch = "counters"
	// watchNeighbours is for a step with services. Whatever leaves the bridge
	// goes through its router, which then appears in the table of neighbours.
	watchNeighbours networkWatch = "neighbours"
)

func (e *execution) networkWatch() networkWatch {
	workers := e.gateway.BuildOpts().Workers
	switch {
	case e.Spec.Sandbox.NoNetwork || len(workers) == 0 || !hasNamespaces(workers[0].Labels[label.Network]):
		return watchNothing
	case len(e.stock.Services) > 0:
		return watchNeighbours
	}
	return watchCounters
}

func hasNamespaces(network string) bool { return network == "cni" || network == "bridge" }

// stayedInside reads what a step's prologue has said of its network. It is false in case of doubt.
func stayedInside(report string) bool {
	if strings.TrimSpace(report) == "alone" {
		return true
	}
	samples := strings.Split(report, "end\n")
	before, known := bytesSentOut(samples[0])
	// A socket that closes while a sample is read spoils its sum, so there are two of the end.
	return known && slices.ContainsFunc(samples[1:], func(sample string) bool {
		after, known := bytesSentOut(sample)
		return known && after == before
	})
}

// bytesSentOut returns how many bytes of IPv4 a namespace has sent other than over its
// loopback. The interface's own counter would not do, as ARP and IPv6 chatter by themselves.
// The sample is /proc/net/netstat, /proc/net/dev and, if the kernel has IPv6, /proc/net/dev_snmp6/lo.
func bytesSentOut(sample string) (sent int64, known bool) {
	// The bytes that an interface has sent follow its name and eight figures of what it has received.
	const sentColumn = 9
	var names []string
	allIPv4 := ""
	loopback := ""
	loopbackIPv6 := "0"
	for line := range strings.Lines(sample) {
		fields := strings.Fields(strings.Replace(line, ":", " ", 1))
		switch {
		case len(fields) < 2:
		case fields[0] == "IpExt" && names == nil:
			names = fields
		case fields[0] == "IpExt" && len(fields) == len(names) && slices.Contains(names, "OutOctets"):
			allIPv4 = fields[slices.Index(names, "OutOctets")]
		case fields[0] == "lo" && len(fields) > sentColumn:
			loopback = fields[sentColumn]
		case fields[0] == "Ip6InOctets":
			loopbackIPv6 = fields[1]
		}
	}
	var figures [3]int64
	for i, text := range []string{allIPv4, loopback, loopbackIPv6} {
		var err error
		figures[i], err = strconv.ParseInt(text, 10, 64)
		if err != nil {
			return 0, false
		}
	}
	return figures[0] - (figures[1] - figures[2]), true
}

// reachedOnStock is Reached for a stock daemon.
func (e *execution) reachedOnStock(ctx context.Context) daemon.Reached {
	var reached daemon.Reached
	if e.stock.mayHaveConnected {
		reached.BySteps = []job.Host{job.UnknownHost}
	}
	e.stock.mayHaveConnected = false
	var looking sync.WaitGroup
	for _, s := range e.services {
		looking.Go(func() { s.lookForRouter(ctx) })
	}
	looking.Wait()
	if slices.ContainsFunc(e.services, func(s *service) bool { return s.mayHaveConnected.Load() }) {
		reached.ByServices = []job.Host{job.UnknownHost}
	}
	return reached
}

// watchForRouter looks again and again, as a busy kernel forgets a neighbour after a minute.
func (s *service) watchForRouter(ctx context.Context) {
	const pause = 10 * time.Second
	for !s.mayHaveConnected.Load() {
		select {
		case <-s.exited:
			return
		case <-ctx.Done():
			return
		case <-time.After(pause):
			s.lookForRouter(ctx)
		}
	}
}

// lookForRouter sets mayHaveConnected unless the service shows that it has never used its router.
func (s *service) lookForRouter(ctx context.Context) {
	// It needs nothing but the shell. A command that failed would end the whole container.
	const script = `for table in route arp; do while read -r line; do echo "$table $line"; done </proc/net/$table; done; echo end`
	tables, tablesEnd := io.Pipe()
	go func() {
		process, err := s.container.Start(ctx, s.request([]string{"/bin/sh", "-c", script}, nopCloser{tablesEnd}))
		if err == nil {
			err = process.Wait()
		}
		_ = tablesEnd.CloseWithError(err)
	}()
	text, err := io.ReadAll(tables)
	if err != nil || mayKnowRouter(string(text)) {
		s.mayHaveConnected.Store(true)
	}
}

// mayKnowRouter reads the lines of /proc/net/route and /proc/net/arp, each after the name of its table.
func mayKnowRouter(tables string) bool {
	var routers []string
	for line := range strings.Lines(tables) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 1 && fields[0] == "end":
			return len(routers) == 0
		case len(fields) < 4:
		case fields[0] == "route":
			if number, err := strconv.ParseUint(fields[3], 16, 32); err == nil && number != 0 {
				// The kernel prints the address as a number in its own byte order, which is not known here.
				var little, big [4]byte
				binary.LittleEndian.PutUint32(little[:], uint32(number))
				binary.BigEndian.PutUint32(big[:], uint32(number))
				routers = append(routers, netip.AddrFrom4(little).String(), netip.AddrFrom4(big).String())
			}
		case fields[0] == "arp" && slices.Contains(routers, fields[1]):
			return true
		}
	}
	return true
}
