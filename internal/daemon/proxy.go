package daemon

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY"}

// Proxies holds a machine's proxy variables, by their names in upper case.
type Proxies map[string]string

// OwnProxies returns those of this process.
func OwnProxies() Proxies {
	proxies := Proxies{}
	for _, name := range append([]string{"NO_PROXY"}, proxyVariables...) {
		if value := cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name))); value != "" {
			proxies[name] = value
		}
	}
	return proxies
}

func parseProxy(text string) *url.URL {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if address, err := url.Parse(text); err == nil {
		return address
	}
	return &url.URL{}
}

// AddTo passes the settings on to a job. They are in no key, like the rest of the network.
func (p Proxies) AddTo(request *NetworkRequest) {
	set := func(name, value string) {
		request.Env = append(request.Env, name+"="+value, strings.ToLower(name)+"="+value)
	}
	for _, name := range proxyVariables {
		value := p[name]
		if value == "" || !request.Outbound {
			continue
		}
		// A proxy on the host's loopback gets a way of its own.
		proxy := parseProxy(value)
		host, _ := netip.ParseAddr(strings.Replace(proxy.Hostname(), "localhost", "127.0.0.1", 1))
		if port, err := strconv.ParseUint(cmp.Or(proxy.Port(), "80"), 10, 16); err == nil && host.IsLoopback() {
			request.HostPorts = append(request.HostPorts, netip.AddrPortFrom(host, uint16(port)))
			proxy.Host = net.JoinHostPort(stepcall.HostName, strconv.FormatUint(port, 10))
			value = proxy.String()
		}
		set(name, value)
		for _, port := range portsOf(proxy) {
			request.Proxies = append(request.Proxies, Endpoint{Host: proxy.Hostname(), Port: port})
		}
	}
	if len(request.Env) > 0 {
		direct := append([]string{p["NO_PROXY"], "localhost", "127.0.0.1", stepcall.HostName}, request.Services...)
		set("NO_PROXY", strings.TrimPrefix(strings.Join(direct, ","), ","))
	}
}

// portsOf returns a proxy's port, or else all that programs take for the default.
func portsOf(proxy *url.URL) []uint16 {
	if port, err := strconv.ParseUint(proxy.Port(), 10, 16); err == nil {
		return []uint16{uint16(port)}
	}
	return []uint16{80, 443, 1080}
}

// Passwords returns secrets that no pipeline names.
func (p Proxies) Passwords() []string {
	var passwords []string
	for _, name := range proxyVariables {
		if password, _ := parseProxy(p[name]).User.Password(); password != "" {
			passwords = append(passwords, password)
		}
	}
	return passwords
}
