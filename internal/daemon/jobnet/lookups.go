package jobnet

import (
	"bufio"
	"encoding/binary"
	"io"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// reservedDomains holds the domains in which no name leads to a host outside the job. Reverse lookups are among them,
// as a server makes one for each client, even for a client of its own job. The list lacks local, localdomain and
// home.arpa on purpose: clusters, companies and home routers give real hosts names in those.
var reservedDomains = []string{"invalid", "localhost", "localhost.localdomain", "in-addr.arpa", "ip6.arpa"}

// isReserved takes a name in lower case.
func isReserved(name string) bool {
	return slices.ContainsFunc(reservedDomains, func(domain string) bool {
		return name == domain || strings.HasSuffix(name, "."+domain)
	})
}

// beginLookup records that a member is waiting for the answer to a DNS query. The caller must call endLookup.
func (g *gateway) beginLookup(from netip.Addr, query []byte) *tracker {
	lookup := g.reached.track(from)
	var message dnsmessage.Message
	if message.Unpack(query) != nil || len(message.Questions) == 0 {
		return lookup
	}
	if name := nameIn(message.Questions[0]); g.isOutsideName(name) {
		lookup.beginLookup(name)
	}
	return lookup
}

// endLookup ends a lookup, and learns the names of addresses from its answer.
//
// The lookup itself counts as reaching its name if it gave the member something to act on, or if it failed.
// Otherwise a step that could not send its message while offline, and ignored the failure, would be reused and never
// send the message.
func (g *gateway) endLookup(lookup *tracker, answer []byte) {
	var message dnsmessage.Message
	if message.Unpack(answer) != nil || len(message.Questions) == 0 {
		lookup.endLookup(true)
		return
	}
	for _, record := range message.Answers {
		if address, isAddress := record.Body.(*dnsmessage.AResource); isAddress {
			g.reached.learnName(netip.AddrFrom4(address.A), nameIn(message.Questions[0]))
		}
	}
	// A name that does not exist does not count. Resolvers try each search domain in turn, and so ask for many.
	foundNothing := isFinalAnswer(answer) && len(message.Answers) == 0
	lookup.endLookup(!foundNothing)
}

func nameIn(question dnsmessage.Question) string {
	return strings.TrimSuffix(question.Name.String(), ".")
}

// isOutsideName reports whether a name may be that of a host outside the job. It is false for the names that a
// member looks up to find itself, another member or a proxy.
func (g *gateway) isOutsideName(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, ".") && !isReserved(name) && !g.insideNames[name]
}

// insideNames returns, in lower case, every name that a resolver may ask for when a member looks up a service or a
// proxy: the name itself, and the name in each search domain.
func insideNames(policy Policy, services, searchDomains []string) map[string]bool {
	known := slices.Clone(services)
	for _, proxy := range policy.Proxies {
		known = append(known, proxy.Host)
	}

	names := map[string]bool{}
	for _, name := range known {
		names[strings.ToLower(name)] = true
		for _, domain := range searchDomains {
			names[strings.ToLower(name+"."+strings.TrimSuffix(domain, "."))] = true
		}
	}
	return names
}

// readAnswers calls handle with each answer that a name server sends over TCP, where a message follows its length.
func readAnswers(stream *bufio.Reader, handle func(answer []byte)) {
	for {
		var length uint16
		if binary.Read(stream, binary.BigEndian, &length) != nil {
			return
		}
		answer := make([]byte, length)
		if _, err := io.ReadFull(stream, answer); err != nil {
			return
		}
		handle(answer)
	}
}
