package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// answerTimeout is how long a proxy or a peer may take to answer.
const answerTimeout = 5 * time.Second

var proxyVariables = []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "FTP_PROXY"}

// proxyPorts holds the default port for each scheme that a proxy may have.
var proxyPorts = map[string]string{
	"http":    "80",
	"https":   "443",
	"socks4":  "1080",
	"socks4a": "1080",
	"socks5":  "1080",
	"socks5h": "1080",
}

// checkProxies checks the proxy variables, and connects to each proxy. No finding repeats a variable's value, which
// may hold a password.
func checkProxies(ctx context.Context, _ home.Home) []Finding {
	values := daemon.OwnProxies()
	var problems []error
	var addresses []string
	tried := map[string]bool{}
	for _, name := range proxyVariables {
		value := values[name]
		problems = append(problems, checkLowerCase(name, value))
		if value == "" || tried[value] {
			continue
		}
		tried[value] = true
		address, err := dialProxy(ctx, name, value)
		addresses = append(addresses, address)
		problems = append(problems, err)
	}

	exemptions := values["NO_PROXY"]
	problems = append(problems, checkLowerCase("NO_PROXY", exemptions), checkExemptions(exemptions))
	if len(addresses) > 0 && values["HTTPS_PROXY"] == "" {
		problem := errors.New("HTTPS_PROXY is not set, so ingot pulls images without the proxy")
		problems = append(problems, fault.WithFix(problem, "set it to the proxy's address too"))
	}

	detail := strings.Join(addresses, ", ")
	return findingsOf("proxy", cmp.Or(detail, "none"), minor, problems...)
}

// checkLowerCase returns an error if a variable is also set in lower case, and to another value.
func checkLowerCase(name, value string) error {
	lowerName := strings.ToLower(name)
	lowerValue := os.Getenv(lowerName)
	if lowerValue == "" || lowerValue == value {
		return nil
	}
	const format = "%s and %s differ; ingot and its steps use the first, and other programs may use the second"
	return fault.WithFix(fmt.Errorf(format, name, lowerName), "give both one value, or unset one")
}

// dialProxy opens and closes a connection to the proxy that a variable names, and returns the proxy's address.
func dialProxy(ctx context.Context, name, value string) (address string, err error) {
	address, valid := proxyAddress(value)
	if !valid {
		const fix = "write http://[USER:PASSWORD@]HOST:PORT without quotes, " +
			"and percent-encode a password's special characters"
		return "", fault.WithFix(fmt.Errorf("%s is malformed", name), fix)
	}

	dialer := net.Dialer{Timeout: answerTimeout}
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		const format = "correct its host and port, or unset %s and %s on a network that has no proxy"
		fix := fmt.Sprintf(format, name, strings.ToLower(name))
		return address, fault.WithFix(fmt.Errorf("the proxy in %s cannot be reached: %w", name, err), fix)
	}
	return address, connection.Close()
}

// proxyAddress returns the HOST:PORT in the value of a proxy variable.
func proxyAddress(value string) (address string, valid bool) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	parsed, err := url.Parse(value)
	if err != nil || parsed.Hostname() == "" {
		return "", false
	}

	defaultPort, knownScheme := proxyPorts[parsed.Scheme]
	// A password with a "/", "?" or "#" that is not percent-encoded shows as a path, a query or a fragment.
	hasRest := strings.Trim(parsed.Path, "/") != "" || parsed.RawQuery != "" || parsed.Fragment != ""
	if !knownScheme || hasRest {
		return "", false
	}
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort)), true
}

// checkExemptions returns an error for the first entry of NO_PROXY that some programs would misread.
func checkExemptions(list string) error {
	const fix = "list hosts and domains with commas between, and no scheme or wildcard, " +
		"as in registry.example.com,.example.org"
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		_, err := netip.ParsePrefix(entry)
		isNetwork := err == nil
		if !isNetwork && entry != "*" && strings.ContainsAny(entry, "*/;| \"'") {
			return fault.WithFix(fmt.Errorf("NO_PROXY has %q, which not all programs understand", entry), fix)
		}
	}
	return nil
}
