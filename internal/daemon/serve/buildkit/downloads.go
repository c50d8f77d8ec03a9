package buildkit

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"syscall"
	"time"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

var (
	loopbackURL = regexp.MustCompile(stepcall.LoopbackURL)
	// errLoopback starts with BuildKit's words for a denied source, by which the client classifies it.
	errLoopback = errors.New("denied by policy: it leads to the host's loopback")
)

// downloadTransport fetches the URLs of a Dockerfile's ADD instructions. It reaches the host's loopback only for a
// URL that plainly names it. The build's policy decides on such URLs, but sees only how a URL is spelt, and not where
// a name or a redirect leads.
type downloadTransport struct {
	// outside refuses to connect to the loopback.
	outside *http.Transport
}

func newDownloadTransport() downloadTransport {
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: refuseLoopback}
	outside := http.DefaultTransport.(*http.Transport).Clone()
	outside.DialContext = dialer.DialContext
	return downloadTransport{outside: outside}
}

// refuseLoopback is a dialer's Control function, which sees the address after the name has been resolved.
func refuseLoopback(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	// Linux treats the unspecified address as the host itself.
	ip := target.Addr().Unmap().WithZone("")
	if ip.IsLoopback() || ip.IsUnspecified() {
		return errLoopback
	}
	return nil
}

// RoundTrip implements http.RoundTripper.
func (t downloadTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// After redirects, it is the Dockerfile's own URL that decides.
	original := request
	for original.Response != nil {
		original = original.Response.Request
	}
	if loopbackURL.MatchString("http://" + original.URL.Host) {
		return http.DefaultTransport.RoundTrip(request)
	}
	return t.outside.RoundTrip(request)
}
