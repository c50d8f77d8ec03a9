package daemon

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

// proxyVariables holds the variables that name a proxy, and noProxyVariable is the one that lists the exceptions.
var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY"}

const noProxyVariable = "NO_PROXY"

// defaultProxyPorts holds the ports that one program or another assumes for a proxy whose address has none.
var defaultProxyPorts = []uint16{80, 443, 1080}

// Proxies holds a machine's proxy variables, by their names in upper case.
type Proxies map[string]string

// OwnProxies returns the proxy variables of this process. A name in upper case wins over the one in lower case.
func OwnProxies() Proxies {
	proxies := Proxies{}
	for _, name := range append([]string{noProxyVariable}, proxyVariables...) {
		value := cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name)))
		if value != "" {
			proxies[name] = value
		}
	}
	return proxies
}

// AddTo passes the proxies on to a job that may reach the outside. Like the rest of the network, they are in no key.
func (p Proxies) AddTo(request *NetworkRequest) {
	for _, name := range proxyVariables {
		if value := p[name]; value != "" && request.Outbound {
			request.addProxy(name, value)
		}
	}
	if len(request.Env) == 0 {
		return
	}

	// The job reaches itself, its services and its host without a proxy.
	direct := slices.Concat([]string{"localhost", "127.0.0.1", stepcall.HostName}, request.Services)
	if p[noProxyVariable] != "" {
		direct = slices.Insert(direct, 0, p[noProxyVariable])
	}
	request.setProxyVariable(noProxyVariable, strings.Join(direct, ","))
}

// addProxy sets one proxy variable for the job, and lets the job's gateway know of the proxy.
func (r *NetworkRequest) addProxy(variable, value string) {
	proxy := parseProxy(value)
	if address, isLoopback := loopbackAddress(proxy); isLoopback {
		// The job has a loopback of its own, so it reaches this proxy under the host's name, on just this port.
		r.HostPorts = append(r.HostPorts, address)
		proxy.Host = net.JoinHostPort(stepcall.HostName, strconv.Itoa(int(address.Port())))
		value = proxy.String()
	}
	r.setProxyVariable(variable, value)
	for _, port := range portsOf(proxy) {
		r.Proxies = append(r.Proxies, Endpoint{Host: proxy.Hostname(), Port: port})
	}
}

// setProxyVariable sets a variable in both upper and lower case, as programs differ in which they read.
func (r *NetworkRequest) setProxyVariable(name, value string) {
	r.Env = append(r.Env, name+"="+value, strings.ToLower(name)+"="+value)
}

// parseProxy reads the value of a proxy variable, which may lack a scheme. It returns an empty URL for a malformed one.
func parseProxy(value string) *url.URL {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	proxy, err := url.Parse(value)
	if err != nil {
		return &url.URL{}
	}
	return proxy
}

// loopbackAddress returns the address of a proxy that is on the machine's loopback.
func loopbackAddress(proxy *url.URL) (address netip.AddrPort, isLoopback bool) {
	host, err := netip.ParseAddr(strings.Replace(proxy.Hostname(), "localhost", "127.0.0.1", 1))
	if err != nil || !host.IsLoopback() {
		return netip.AddrPort{}, false
	}
	port, err := strconv.ParseUint(cmp.Or(proxy.Port(), "80"), 10, 16)
	if err != nil {
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(host, uint16(port)), true
}

// portsOf returns the ports on which a job may connect to a proxy.
func portsOf(proxy *url.URL) []uint16 {
	port, err := strconv.ParseUint(proxy.Port(), 10, 16)
	if err != nil {
		return defaultProxyPorts
	}
	return []uint16{uint16(port)}
}

// Passwords returns the passwords in the proxies' addresses. They are secrets that no pipeline names.
func (p Proxies) Passwords() []string {
	var passwords []string
	for _, name := range proxyVariables {
		if password, _ := parseProxy(p[name]).User.Password(); password != "" {
			passwords = append(passwords, password)
		}
	}
	return passwords
}
