package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Wait is the longest that a server holds back an answer. It is below the idle limit of common proxies.
const Wait = 20 * time.Second

// Client talks to a server, through the proxy that HTTPS_PROXY names, if any.
type Client struct {
	// addresses holds the replicas, of which the first that answers is used.
	addresses *replicas
	http      *http.Client
	token     string
}

// IsLoopback reports whether a host's name or address is this machine's alone.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// NewClient takes one URL, or several with commas between. authority is a file of certificates to trust, or empty.
func NewClient(servers, authority, token string) (*Client, error) {
	c := &Client{addresses: &replicas{}, token: token}
	for server := range strings.SplitSeq(servers, ",") {
		parsed, err := url.Parse(strings.TrimSpace(server))
		switch {
		case err != nil ||
			parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https":
			return nil, fault.Mistake(errors.New("the server's address is malformed"),
				"write https://HOST[:PORT], without credentials")
		case parsed.Scheme == "http" && !IsLoopback(parsed.Hostname()):
			return nil, fault.Mistake(fmt.Errorf("%s would get tokens and secrets in the clear", parsed),
				"use https://; plain HTTP is only for loopback")
		}
		c.addresses.all = append(c.addresses.all, strings.TrimSuffix(parsed.String(), "/"))
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     time.Minute,
		// A connection that has gone silent would hold a call for minutes.
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
	}
	if authority != "" {
		data, err := os.ReadFile(authority)
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if err != nil || !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(data) {
			return nil, fault.Mistake(fmt.Errorf("%s is no file of certificates in PEM form", authority), "")
		}
	}
	// A redirect could lead the token elsewhere.
	c.http = &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, nil
}

// InProcess returns a client without a token of a server in this program.
func InProcess(dial func(context.Context) (net.Conn, error)) *Client {
	// A deadline of a connection in memory may strike after it was lifted, and so cancel all later requests on that connection.
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	return &Client{addresses: &replicas{all: []string{"http://server"}}, http: &http.Client{Transport: transport}}
}

// As returns a client for another bearer, on the same connections.
func (c *Client) As(token string) *Client { return &Client{c.addresses, c.http, token} }

// Server returns the address in use.
func (c *Client) Server() string { return c.addresses.current() }

// Servers returns all addresses, starting with that one, as NewClient takes them.
func (c *Client) Servers() string { return c.addresses.String() }

// Do implements connect.HTTPClient. After a failure, the next request goes to the next replica.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil && !errors.Is(err, context.Canceled) || err == nil && isAway(response) {
		c.addresses.pass(request.URL.String())
	}
	return response, err
}

func isAway(response *http.Response) bool {
	return response.StatusCode >= http.StatusBadGateway ||
		response.StatusCode != http.StatusOK && response.Header.Get("Content-Type") != "application/json"
}

// Call tries once.
func (m Method[Request, Response]) Call(
	ctx context.Context,
	c *Client,
	request Request,
) (response Response, err error) {
	ctx, cancel := context.WithTimeout(ctx, Wait+15*time.Second)
	defer cancel()
	answer, err := connect.NewClient[Request, Response](c, c.Server()+m.Path, connect.WithCodec(Codec{}),
		connect.WithReadMaxBytes(16*MaxMessage)).CallUnary(ctx, connect.NewRequest(&request))
	if err != nil {
		return response, err
	}
	return *answer.Msg, nil
}

// Insist calls until the server has answered, or has been away for as long as patience.
func (m Method[Request, Response]) Insist(
	ctx context.Context,
	c *Client,
	patience time.Duration,
	request Request,
) (response Response, err error) {
	err = Retry(ctx, patience, func() (err error) {
		response, err = m.Call(ctx, c, request)
		return err
	})
	return response, err
}

// IsPassing reports whether the same request may succeed later.
func IsPassing(err error) bool {
	failure, fromServer := errors.AsType[*connect.Error](err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || !fromServer {
		return false
	}
	// That may be a proxy's answer while it has no server behind it.
	if !connect.IsWireError(err) {
		return true
	}
	switch failure.Code() {
	case connect.CodeResourceExhausted:
		return failure.Meta().Get("Retry-After") != ""
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeUnknown, connect.CodeInternal, connect.CodeCanceled:
		return true
	}
	return false
}

// Retry repeats what fails in passing.
func Retry(ctx context.Context, patience time.Duration, try func() error) error {
	var firstFailure time.Time
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try()
		if firstFailure.IsZero() {
			firstFailure = time.Now()
		}
		if !IsPassing(err) || time.Since(firstFailure) > patience {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// Explain words an error of a call for a user.
func (c *Client) Explain(err error) error {
	failure, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return err
	}
	said := errors.New("the server says: " + failure.Message())
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fault.WithFix(fmt.Errorf("the server %s cannot be trusted: %w", c.Server(), failure.Unwrap()),
			"name its authority's certificate with --ca")
	}
	switch code := failure.Code(); {
	case code == connect.CodeUnauthenticated && connect.IsWireError(err):
		return fault.Mistake(said, "get one from an admin, who runs `ingot admin token create`; on the server's machine, `ingot server token` makes an admin's")
	case IsDiskFull(err):
		return fault.WithFix(errors.New(failure.Message()), "have the server's admin make room there, and try again")
	case !IsPassing(err):
		return fault.Mistake(said, "")
	case connect.IsWireError(err):
		return said
	}
	return fault.WithFix(fmt.Errorf("the server %s cannot be reached: %s", c.Server(), failure.Message()),
		"check the address and whether it is https://, the network and HTTPS_PROXY")
}
