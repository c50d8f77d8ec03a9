package stock

import (
	"fmt"
	"strings"
	"testing"
)

// counters returns one sample as bytesSentOut reads it.
func counters(allIPv4, loopback, loopbackIPv6 int) string {
	return fmt.Sprintf(`TcpExt: OutOctets Other
TcpExt: 5 6
IpExt: InOctets OutOctets InMcastOctets
IpExt: 9 %d 0
    lo:%d 2 0 0 0 0 0 0 %[2]d 2 0 0 0 0 0 0
  eth0: 42 1 0 0 0 0 0 0 90 1 0 0 0 0 0 0
Ip6InOctets                     	%d
end
`, allIPv4, loopback, loopbackIPv6)
}

func TestStayedInside(t *testing.T) {
	// An earlier container has used the namespace.
	before := counters(500, 100, 0)
	for _, c := range []struct {
		name, report string
		want         bool
	}{
		{"silent", before + before + before, true},
		{"loopback alone", before + counters(700, 380, 80), true},
		{"a socket closes during a sample", before + counters(700, 352, 0) + counters(752, 352, 0), true},
		{"one packet", before + counters(560, 100, 0) + counters(560, 100, 0), false},
		{"no cat", "end\nend\nend\n", false},
		{"not watched", "\n", false},
		{"no strangers", "alone\n", true},
	} {
		if got := stayedInside(c.report); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}

const routes = `route Iface Destination Gateway Flags
route eth0 00000000 01000A0A 0003
route eth0 00000A0A 00000000 0001
arp IP address HW type Flags
`

func TestMayKnowRouter(t *testing.T) {
	for tables, want := range map[string]bool{
		routes + "arp 10.10.0.7 0x1 0x2 aa:bb\nend\n": false,
		routes + "arp 10.10.0.1 0x1 0x0 00:00\nend\n": true,
		routes:  true,
		"end\n": true,
	} {
		if got := mayKnowRouter(tables); got != want {
			t.Errorf("got %t for:\n%s", got, tables)
		}
	}
}

// What is not a whole report must count as a connection.
func FuzzNetworkTables(f *testing.F) {
	f.Add(counters(1, 1, 0) + counters(2, 2, 0))
	f.Add(routes + "end\n")
	f.Fuzz(func(t *testing.T, text string) {
		if stayedInside(text) && !strings.Contains(text, "end\n") && strings.TrimSpace(text) != "alone" {
			t.Error("a step has stayed inside without a sample of its end")
		}
		if !mayKnowRouter(text) && !strings.Contains(text, "end") {
			t.Error("a service has stayed inside without the end of its tables")
		}
	})
}
