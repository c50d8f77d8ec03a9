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

// patience is how long a proxy or a peer may take to answer.
const patience = 5 * time.Second

var proxyPorts = map[string]string{
	"http":    "80",
	"https":   "443",
	"socks4":  "1080",
	"socks4a": "1080",
	"socks5":  "1080",
	"socks5h": "1080",
}

// proxy never repeats a variable's value, which may hold a password.
func proxy(ctx context.Context, _ home.Home) []Finding {
	proxies := daemon.OwnProxies()
	var problems []error
	var used []string
	tried := map[string]bool{}
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "FTP_PROXY", "NO_PROXY"} {
		lower := strings.ToLower(name)
		if os.Getenv(lower) != "" && os.Getenv(lower) != proxies[name] {
			problems = append(problems, fault.WithFix(fmt.Errorf("%s and %s differ; ingot and its steps use the first, and other programs may use the second", name, lower),
				"give both one value, or unset one"))
		}
		if value := proxies[name]; name == "NO_PROXY" {
			problems = append(problems, checkExemptions(value))
		} else if value != "" && !tried[value] {
			address, err := reachProxy(ctx, name, value)
			problems = append(problems, err)
			used = append(used, address)
			tried[value] = true
		}
	}
	if len(used) > 0 && proxies["HTTPS_PROXY"] == "" {
		problems = append(problems, fault.WithFix(errors.New("HTTPS_PROXY is not set, so ingot pulls images without the proxy"), "set it to the proxy's address too"))
	}
	return conclude("proxy", cmp.Or(strings.Join(used, ", "), "none"), minor, problems...)
}

func reachProxy(ctx context.Context, name, value string) (address string, err error) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	parsed, err := url.Parse(value)
	if err != nil || parsed.Hostname() == "" ||
		proxyPorts[parsed.Scheme] == "" || strings.Trim(parsed.Path, "/")+parsed.RawQuery+parsed.Fragment != "" {
		return "", fault.WithFix(fmt.Errorf("%s is malformed", name),
			"write http://[USER:PASSWORD@]HOST:PORT without quotes, and percent-encode a password's special characters")
	}
	address = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), proxyPorts[parsed.Scheme]))
	connection, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", address)
	if err != nil {
		return address, fault.WithFix(fmt.Errorf("the proxy in %s cannot be reached: %w", name, err),
			"correct its host and port, or unset "+name+" and "+strings.ToLower(name)+" on a network that has no proxy")
	}
	return address, connection.Close()
}

func checkExemptions(list string) error {
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if _, err := netip.ParsePrefix(entry); err != nil && entry != "*" && strings.ContainsAny(entry, "*/;| \"'") {
			return fault.WithFix(fmt.Errorf("NO_PROXY has %q, which not all programs understand", entry),
				"list hosts and domains with commas between, and no scheme or wildcard, as in registry.example.com,.example.org")
		}
	}
	return nil
}
