package daemon

import (
	"net/netip"
	"slices"
	"testing"
)

func TestAProxyOnTheLoopbackIsReachedThroughTheGateway(t *testing.T) {
	request := NetworkRequest{Outbound: true, Services: []string{"db"}}
	proxies := Proxies{"HTTP_PROXY": "ada:hunter2@localhost:3128", "NO_PROXY": "corp.test"}
	proxies.AddTo(&request)

	for _, want := range []string{
		"HTTP_PROXY=http://ada:hunter2@host.ingot.internal:3128",
		"http_proxy=http://ada:hunter2@host.ingot.internal:3128",
		"NO_PROXY=corp.test,localhost,127.0.0.1,host.ingot.internal,db",
	} {
		if !slices.Contains(request.Env, want) {
			t.Errorf("%q lacks %s", request.Env, want)
		}
	}
	if want := []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:3128")}; !slices.Equal(request.HostPorts, want) {
		t.Errorf("the job may reach %v on the loopback", request.HostPorts)
	}
	if got := proxies.Passwords(); !slices.Equal(got, []string{"hunter2"}) {
		t.Errorf("the passwords to mask are %q", got)
	}
}

func TestAProxyWithoutAPortIsKnownOnEachUsualOne(t *testing.T) {
	request := NetworkRequest{Outbound: true}
	Proxies{"ALL_PROXY": "proxy.test"}.AddTo(&request)
	want := []Endpoint{{"proxy.test", 80}, {"proxy.test", 443}, {"proxy.test", 1080}}
	if !slices.Equal(request.Proxies, want) || request.HostPorts != nil || request.Env[0] != "ALL_PROXY=proxy.test" {
		t.Errorf("got %+v", request)
	}
}

func TestAJobWithoutANetworkGetsNoProxy(t *testing.T) {
	var request NetworkRequest
	Proxies{"HTTP_PROXY": "localhost:3128", "NO_PROXY": "corp.test"}.AddTo(&request)
	if request.Env != nil || request.HostPorts != nil {
		t.Errorf("got %+v", request)
	}
}
