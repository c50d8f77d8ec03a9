package jobnet

import (
	"net/netip"
	"os"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func setResolvConf(t *testing.T, text string) {
	t.Helper()
	requireIsolation(t)
	check(t, os.WriteFile("/etc/resolv.conf", []byte(text), 0))
}

// serveDNS starts a nameserver that the tests know by the code it answers with.
func serveDNS(t *testing.T, address string, code dnsmessage.RCode) {
	t.Helper()
	at := netip.AddrPortFrom(netip.MustParseAddr(address), dnsPort)
	host.serveTCP(t, at, sendText(address))
	serveUDP(t, at, func(query []byte) []byte {
		var message dnsmessage.Message
		_ = message.Unpack(query)
		message.Response = true
		message.RCode = code
		answer, _ := message.Pack()
		return answer
	})
}

func TestDNS(t *testing.T) {
	serveDNS(t, "127.0.0.53", dnsmessage.RCodeSuccess)
	serveDNS(t, "127.0.0.54", dnsmessage.RCodeRefused)
	serveDNS(t, "127.0.0.1", dnsmessage.RCodeFormatError)
	serveDNS(t, outside.String(), dnsmessage.RCodeNameError)
	from := steps(newNetwork(t, outbound))
	relay := netip.AddrPortFrom(Gateway, dnsPort)
	question := dnsmessage.Question{
		Name:  dnsmessage.MustNewName("a.test."),
		Type:  dnsmessage.TypeA,
		Class: dnsmessage.ClassINET,
	}
	query, err := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{question},
	}).Pack()
	check(t, err)

	for _, c := range []struct {
		name, conf string
		udp        dnsmessage.RCode
		tcp        string
	}{
		{
			"loopback", "# nameserver 127.0.0.54\nsearch test\nnameserver 127.0.0.53\n", dnsmessage.RCodeSuccess,
			"127.0.0.53",
		},
		{
			"no such name is final", "nameserver 192.0.2.1\nnameserver 127.0.0.53", dnsmessage.RCodeNameError,
			"192.0.2.1",
		},
		{"first is down", "nameserver 127.0.0.55\nnameserver 127.0.0.53\n", dnsmessage.RCodeSuccess, "127.0.0.53"},
		{"first refuses", "nameserver 127.0.0.54\nnameserver 127.0.0.53\n", dnsmessage.RCodeSuccess, "127.0.0.54"},
		{"all are down", "nameserver 127.0.0.55\n", dnsmessage.RCodeServerFailure, ""},
		{"none is listed", "", dnsmessage.RCodeFormatError, "127.0.0.1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			setResolvConf(t, c.conf)
			answer, err := exchange(from.connect(t, overUDP, relay), query)
			check(t, err)
			var got dnsmessage.Message
			check(t, got.Unpack(answer))
			if got.ID != 7 || !got.Response || got.RCode != c.udp || len(got.Questions) != 1 {
				t.Errorf("over UDP: got %+v, want %v", got, c.udp)
			}
			if got, err := from.fetch(overTCP, relay); got != c.tcp {
				t.Errorf("over TCP: got %q, %v; want %q", got, err, c.tcp)
			}
		})
	}
}

func TestMembersGetTheHostsResolverSettings(t *testing.T) {
	setResolvConf(t, "# a comment\nnameserver 127.0.0.53\ndomain old.test\nsearch a.test b.test\noptions ndots:2\n")
	got, err := newNetwork(t, outbound).ResolvConf()
	check(t, err)
	if want := "nameserver 10.251.213.1\nsearch a.test b.test\noptions ndots:2\n"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
