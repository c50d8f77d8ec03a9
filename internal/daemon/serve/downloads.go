package serve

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
	errLoopback = errors.New("denied by policy: it leads to the host's loopback")
)

// downloads fetches the URLs of a Dockerfile's ADD. The build's policy sees only how
// a URL is spelt, and not where a name or a redirect leads.
type downloads struct {
	outside *http.Transport
}

func newDownloads() downloads {
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: func(_, address string, _ syscall.RawConn) error {
		// Linux takes the unspecified address for the host itself.
		to, err := netip.ParseAddrPort(address)
		if ip := to.Addr().Unmap().WithZone(""); ip.IsLoopback() || ip.IsUnspecified() {
			return errLoopback
		}
		return err
	}}
	outside := http.DefaultTransport.(*http.Transport).Clone()
	outside.DialContext = dialer.DialContext
	return downloads{outside}
}

func (d downloads) RoundTrip(request *http.Request) (*http.Response, error) {
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	if loopbackURL.MatchString("http://" + first.URL.Host) {
		return http.DefaultTransport.RoundTrip(request)
	}
	return d.outside.RoundTrip(request)
}
