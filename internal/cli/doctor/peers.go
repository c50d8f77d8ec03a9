package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/net/http/httpproxy"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// role is what a peer is used for. Its value is the subject of the peer's finding.
type role string

// A mirror and a shared cache are registries, and a server is not.
const (
	roleServer role = "server"
	roleMirror role = "mirror"
	roleCache  role = "cache"
)

// peer is a machine that the user's settings name.
type peer struct {
	role    role
	address string
}

// checkPeers asks each peer for its time, without credentials. It contacts no other machine but a proxy.
func checkPeers(ctx context.Context, h home.Home) []Finding {
	peers := configuredPeers(h)
	findings := make([]Finding, len(peers))
	var asking sync.WaitGroup
	for i, p := range peers {
		asking.Go(func() {
			host, err := p.examine(ctx)
			findings[i] = Finding{
				Subject: string(p.role),
				Detail:  host + " answers, and its clock agrees",
				Problem: err,
				Minor:   true,
			}
		})
	}
	asking.Wait()
	return findings
}

func configuredPeers(h home.Home) []peer {
	// Settings that cannot be read are reported by checkSettings.
	config, _ := h.Config()

	var peers []peer
	for server := range strings.FieldsSeq(strings.ReplaceAll(os.Getenv("INGOT_SERVER"), ",", " ")) {
		peers = append(peers, peer{role: roleServer, address: server})
	}

	var mirrors []string
	for _, ofRegistry := range config.Mirrors {
		mirrors = append(mirrors, ofRegistry...)
	}
	slices.Sort(mirrors)
	for _, mirror := range slices.Compact(mirrors) {
		peers = append(peers, peer{role: roleMirror, address: mirror})
	}

	if registry, found := strings.CutPrefix(config.SharedCache, "oci://"); found {
		peers = append(peers, peer{role: roleCache, address: registry})
	}
	return peers
}

// examine returns the peer's host, and an error if the peer does not answer or if its clock differs.
func (p peer) examine(ctx context.Context) (host string, err error) {
	target, err := p.probeURL()
	if err != nil {
		return "", err
	}
	authorities, err := p.authorities()
	if err != nil {
		return target.Host, err
	}

	header, err := fetchHeader(ctx, target, authorities)
	if errors.Is(err, http.ErrSchemeMismatch) && !p.hasScheme() && mayLackTLS(target.Host) {
		target.Scheme = "http"
		header, err = fetchHeader(ctx, target, authorities)
	}
	if err != nil {
		problem := fmt.Errorf("%s cannot be reached: %w", target.Host, err)
		return target.Host, fault.WithFix(problem, fixForUnreachable(target, err))
	}
	return target.Host, compareClocks(target.Host, header.Get("Date"))
}

func (p peer) hasScheme() bool { return strings.Contains(p.address, "://") }

// probeURL returns the URL at which the peer is asked.
func (p peer) probeURL() (*url.URL, error) {
	address := p.address
	if !p.hasScheme() {
		address = "https://" + address
	}
	target, err := url.Parse(address)
	if err != nil || target.Host == "" || target.User != nil {
		// The message leaves out the address, which may hold a password.
		problem := errors.New("its address is malformed")
		return nil, fault.WithFix(problem, "write https://HOST[:PORT], without credentials")
	}
	if p.role != roleServer {
		target.Path = "/v2/"
	}
	return target, nil
}

// mayLackTLS reports whether a host has a local or private address, at which a registry may speak plain HTTP.
func mayLackTLS(host string) bool {
	registry, _ := name.NewRegistry(host)
	return registry.Scheme() == "http"
}

// authorities returns the certificate authorities that are trusted for the peer. Nil stands for those of the system.
func (p peer) authorities() (*x509.CertPool, error) {
	file := os.Getenv("INGOT_CA")
	if p.role != roleServer || file == "" {
		return nil, nil
	}
	certificates, err := os.ReadFile(file)
	if err != nil {
		const fix = "name a file with the certificate of the server's authority, or unset it"
		return nil, fault.WithFix(fmt.Errorf("INGOT_CA cannot be read: %w", err), fix)
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certificates)
	return pool, nil
}

// compareClocks returns an error unless the Date header of a host's answer agrees with this machine's clock.
func compareClocks(host, date string) error {
	peerTime, err := http.ParseTime(date)
	if err != nil {
		problem := fmt.Errorf("%s answers, but does not tell its time", host)
		return fault.WithFix(problem, "compare the two clocks yourself")
	}

	skew := time.Since(peerTime)
	if skew.Abs() <= maxClockSkew {
		return nil
	}
	direction := "behind"
	if skew > 0 {
		direction = "ahead of"
	}
	problem := fmt.Errorf("this machine's clock is %s %s that of %s", skew.Abs().Round(time.Minute), direction, host)
	return fault.WithFix(problem, fixClock+", on whichever is wrong")
}

// proxyFor returns the proxy that the environment names for a URL, or nil.
func proxyFor(target *url.URL) (*url.URL, error) {
	return httpproxy.FromEnvironment().ProxyFunc()(target)
}

// proxyAuthError is the answer of a proxy that wants credentials.
type proxyAuthError struct{ reason string }

func (e *proxyAuthError) Error() string { return e.reason }

// detectProxyAuth examines a proxy's answer to CONNECT. It returns a proxyAuthError for the status 407, which net/http
// would report only as text.
func detectProxyAuth(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode != http.StatusProxyAuthRequired {
		return nil
	}
	_, reason, found := strings.Cut(response.Status, " ")
	if !found {
		reason = http.StatusText(response.StatusCode)
	}
	return &proxyAuthError{reason: reason}
}

// fetchHeader returns the header of the answer to a HEAD request. Any answer will do, unless it comes from a proxy or
// gateway in the target's place.
func fetchHeader(ctx context.Context, target *url.URL, authorities *x509.CertPool) (http.Header, error) {
	client := http.Client{
		Transport: &http.Transport{
			Proxy:                  func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) },
			OnProxyConnectResponse: detectProxyAuth,
			TLSClientConfig:        &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12},
			DisableKeepAlives:      true,
		},
		Timeout: answerTimeout,
		// A redirect would lead to a machine that the user has not named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		// The outer error only repeats the method and the URL.
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close()

	status := response.StatusCode
	if status == http.StatusProxyAuthRequired {
		return nil, &proxyAuthError{reason: http.StatusText(status)}
	}
	if status >= http.StatusBadGateway {
		return nil, errors.New(http.StatusText(status))
	}
	return response.Header, nil
}

// fixForUnreachable returns the likeliest remedy for the error of a request to a peer.
func fixForUnreachable(target *url.URL, err error) string {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return fixClock + "; if it is right, the certificate has to be renewed"
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "name the certificate of its authority, or of a proxy that inspects TLS, in SSL_CERT_FILE; " +
			"for a server, in INGOT_CA"
	}
	if _, ok := errors.AsType[*proxyAuthError](err); ok {
		return "put USER:PASSWORD@ before the proxy's host, with special characters percent-encoded"
	}
	if proxy, _ := proxyFor(target); proxy != nil {
		return "it is asked through the proxy; if it is on your own network, add " + target.Hostname() + " to NO_PROXY"
	}
	return "check the address, the network and HTTPS_PROXY"
}
