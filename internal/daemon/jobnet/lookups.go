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

// beginLookup notes that a member is waiting for an answer. The caller must call endLookup.
func (g *gateway) beginLookup(from netip.Addr, query []byte) *contact {
	lookup := g.outside.open(from)
	var message dnsmessage.Message
	if message.Unpack(query) != nil || len(message.Questions) == 0 {
		return lookup
	}
	if name := nameIn(message.Questions[0]); g.isOutsideName(name) {
		lookup.await(name)
	}
	return lookup
}

// endLookup learns the names of addresses from an answer.
//
// The lookup itself counts as reaching its name if it gave the member something
// to act on, or failed. Otherwise a step that could not send its message while
// offline, and ignored that, would be reused and never send it.
func (g *gateway) endLookup(lookup *contact, answer []byte) {
	var message dnsmessage.Message
	isValid := message.Unpack(answer) == nil && len(message.Questions) > 0
	for _, record := range message.Answers {
		if address, isAddress := record.Body.(*dnsmessage.AResource); isAddress && isValid {
			g.outside.learn(netip.AddrFrom4(address.A), nameIn(message.Questions[0]))
		}
	}
	// Resolvers try each search domain in turn, and most of those names do not exist.
	foundNothing := isValid && settles(answer) && len(message.Answers) == 0
	lookup.settle(!foundNothing)
}

func nameIn(question dnsmessage.Question) string {
	return strings.TrimSuffix(question.Name.String(), ".")
}

// isOutsideName is false for what a member looks up to find itself, another member or the proxy.
func (g *gateway) isOutsideName(name string) bool {
	name = strings.ToLower(name)
	if !strings.Contains(name, ".") || isReserved(name) {
		return false
	}
	inside := slices.Clone(g.services)
	for _, proxy := range g.policy.Proxies {
		inside = append(inside, proxy.Host)
	}
	for _, known := range inside {
		suffix, found := strings.CutPrefix(name, strings.ToLower(known))
		if found && slices.Contains(searchSuffixes(), suffix) {
			return false
		}
	}
	return true
}

// searchSuffixes returns what a resolver may append to a name, beginning with nothing.
func searchSuffixes() []string {
	suffixes := []string{""}
	for _, domain := range slices.Concat(resolvConf("search"), resolvConf("domain")) {
		suffixes = append(suffixes, "."+strings.ToLower(strings.TrimSuffix(domain, ".")))
	}
	return suffixes
}

// readAnswers reads the answers of a name server over TCP, where each follows its length.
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
