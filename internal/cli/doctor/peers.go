package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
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

// peer is a machine that the user's settings name.
type peer struct{ role, address string }

// serverRole is that of the peers that are no registries.
const serverRole = "server"

// peers asks each for its time, with no credentials. It asks no other machine.
func peers(ctx context.Context, h home.Home) []Finding {
	config, _ := h.Config()
	var all []peer
	for server := range strings.FieldsSeq(strings.ReplaceAll(os.Getenv("INGOT_SERVER"), ",", " ")) {
		all = append(all, peer{serverRole, server})
	}
	for _, mirror := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(config.Mirrors))...)))) {
		all = append(all, peer{"mirror", mirror})
	}
	if registry, found := strings.CutPrefix(config.SharedCache, "oci://"); found {
		all = append(all, peer{"cache", registry})
	}
	findings := make([]Finding, len(all))
	var asking sync.WaitGroup
	for i, p := range all {
		asking.Go(func() {
			host, err := p.examine(ctx)
			findings[i] = Finding{
				Subject: p.role,
				Detail:  host + " answers, and its clock agrees",
				Problem: err,
				Minor:   true,
			}
		})
	}
	asking.Wait()
	return findings
}

func (p peer) examine(ctx context.Context) (host string, err error) {
	scheme, rest, explicit := strings.Cut(p.address, "://")
	if !explicit {
		scheme = "https"
		rest = p.address
	}
	target, err := url.Parse(scheme + "://" + rest)
	if err != nil || target.Host == "" || target.User != nil {
		return "", fault.WithFix(errors.New("its address is malformed"),
			"write https://HOST[:PORT], without credentials")
	}
	host = target.Host
	if p.role != serverRole {
		target.Path = "/v2/"
	}
	authorities, err := p.authorities()
	if err != nil {
		return host, err
	}
	response, err := ask(ctx, target, authorities)
	// A registry at a private address may have no TLS.
	if registry, _ := name.NewRegistry(host); errors.Is(err, http.ErrSchemeMismatch) &&
		!explicit && registry.Scheme() == "http" {
		target.Scheme = "http"
		response, err = ask(ctx, target, authorities)
	}
	if err != nil {
		return host, explainSilence(target, err)
	}
	theirs, err := http.ParseTime(response.Get("Date"))
	if err != nil {
		return host, fault.WithFix(fmt.Errorf("%s answers, but does not tell its time", host),
			"compare the two clocks yourself")
	} else if skew := time.Since(theirs); skew.Abs() > tolerance {
		side := "behind"
		if skew > 0 {
			side = "ahead of"
		}
		return host, fault.WithFix(fmt.Errorf("this machine's clock is %s %s that of %s", skew.Abs().Round(time.Minute),
			side, host), setClock+", on whichever is wrong")
	}
	return host, nil
}

func proxyFor(target *url.URL) (*url.URL, error) {
	return httpproxy.FromEnvironment().ProxyFunc()(target)
}

// authorities returns nil for the system's.
func (p peer) authorities() (*x509.CertPool, error) {
	file := os.Getenv("INGOT_CA")
	if p.role != serverRole || file == "" {
		return nil, nil
	}
	certificates, err := os.ReadFile(file)
	if err != nil {
		return nil, fault.WithFix(fmt.Errorf("INGOT_CA cannot be read: %w", err),
			"name a file with the certificate of the server's authority, or unset it")
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certificates)
	return pool, nil
}

func ask(ctx context.Context, target *url.URL, authorities *x509.CertPool) (http.Header, error) {
	transport := &http.Transport{
		Proxy:           func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
		TLSClientConfig: &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12}, DisableKeepAlives: true,
	}
	// A redirect would lead to a machine that the user has not named.
	client := http.Client{
		Transport:     transport,
		Timeout:       patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusProxyAuthRequired || response.StatusCode >= http.StatusBadGateway {
		return nil, errors.New(http.StatusText(response.StatusCode))
	}
	return response.Header, nil
}

func explainSilence(target *url.URL, err error) error {
	fix := "check the address, the network and HTTPS_PROXY"
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, isUnknown := errors.AsType[x509.UnknownAuthorityError](err)
	switch via, _ := proxyFor(target); {
	case isInvalid && invalid.Reason == x509.Expired:
		fix = setClock + "; if it is right, the certificate has to be renewed"
	case isUnknown:
		fix = "name the certificate of its authority, or of a proxy that inspects TLS, in SSL_CERT_FILE; for a server, in INGOT_CA"
	case strings.Contains(err.Error(), http.StatusText(http.StatusProxyAuthRequired)):
		fix = "put USER:PASSWORD@ before the proxy's host, with special characters percent-encoded"
	case via != nil:
		fix = "it is asked through the proxy; if it is on your own network, add " + target.Hostname() + " to NO_PROXY"
	}
	return fault.WithFix(fmt.Errorf("%s cannot be reached: %w", target.Host, err), fix)
}
