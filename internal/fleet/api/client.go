package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	// MaxWait is the longest that a server delays the response to a long poll. It is below the idle limit of common
	// proxies.
	MaxWait = 20 * time.Second
	// callTimeout leaves time for an answer to arrive after the server has held it back.
	callTimeout = MaxWait + 15*time.Second
	// maxResponse bounds the size of a procedure's answer.
	maxResponse = 16 * MaxMessage
)

// Client calls a server, through the proxy that HTTPS_PROXY names, if any. It is safe for concurrent use.
type Client struct {
	// replicas holds the server's addresses. The client stays with one until a request to it fails.
	replicas *replicas
	http     *http.Client
	token    string
}

// IsLoopback reports whether a host's name or address can only mean this machine.
func IsLoopback(host string) bool {
	if host == "localhost" {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}

// NewClient returns a client of a server. servers is one URL, or the URLs of several replicas with commas between.
// authority is a file of the certificates to trust, or is empty for the system's.
func NewClient(servers, authority, token string) (*Client, error) {
	var addresses []string
	for server := range strings.SplitSeq(servers, ",") {
		address, err := parseServer(server)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}

	transport, err := newTransport(authority)
	if err != nil {
		return nil, err
	}
	httpClient := &http.Client{
		Transport: transport,
		// A redirect could lead the token elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Client{replicas: &replicas{all: addresses}, http: httpClient, token: token}, nil
}

// parseServer checks a server's URL, and returns it without a slash at its end.
func parseServer(server string) (string, error) {
	parsed, err := url.Parse(strings.TrimSpace(server))
	isHTTP := err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https")
	if !isHTTP || parsed.Host == "" || parsed.User != nil {
		return "", fault.Mistake(errors.New("the server's address is malformed"),
			"write https://HOST[:PORT], without credentials")
	}
	if parsed.Scheme == "http" && !IsLoopback(parsed.Hostname()) {
		return "", fault.Mistake(fmt.Errorf("%s would get tokens and secrets in the clear", parsed),
			"use https://; plain HTTP is only for loopback")
	}
	return strings.TrimSuffix(parsed.String(), "/"), nil
}

func newTransport(authority string) (*http.Transport, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != "" {
		tlsConfig.RootCAs = x509.NewCertPool()
		certificates, err := os.ReadFile(authority)
		if err != nil || !tlsConfig.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fault.Mistake(fmt.Errorf("%s is no file of certificates in PEM form", authority), "")
		}
	}

	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		TLSClientConfig:     tlsConfig,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     time.Minute,
		// Without the pings of HTTP/2, a connection that has gone silent would hold a call for minutes.
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
	}, nil
}

// InProcess returns a client of a server in this same program, to which dial connects. The client has no token.
func InProcess(dial func(context.Context) (net.Conn, error)) *Client {
	transport := &http.Transport{
		// The deadline of a connection in memory may fire after it was cleared, and would then cancel all later
		// requests on that connection.
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	return &Client{replicas: &replicas{all: []string{"http://server"}}, http: &http.Client{Transport: transport}}
}

// As returns a client with another token, on the same connections.
func (c *Client) As(token string) *Client {
	return &Client{replicas: c.replicas, http: c.http, token: token}
}

// Server returns the address of the replica in use.
func (c *Client) Server() string { return c.replicas.current() }

// Servers returns all addresses in the form that NewClient takes, starting with the one in use.
func (c *Client) Servers() string { return c.replicas.String() }

// Do implements connect.HTTPClient. After a replica has failed, the next request goes to the next replica.
func (c *Client) Do(request *http.Request) (*http.Response, error) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if isReplicaDown(response, err) {
		c.replicas.skip(request.URL.String())
	}
	return response, err
}

func isReplicaDown(response *http.Response, err error) bool {
	if err != nil {
		return !errors.Is(err, context.Canceled)
	}
	if response.StatusCode >= http.StatusBadGateway {
		return true
	}
	// A server's own errors are JSON, so any other error comes from a proxy.
	return response.StatusCode != http.StatusOK && response.Header.Get("Content-Type") != "application/json"
}

// Call calls the procedure once.
func (m Method[Request, Response]) Call(ctx context.Context, c *Client, request Request) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	procedure := connect.NewClient[Request, Response](c, c.Server()+m.Path,
		connect.WithCodec(Codec{}), connect.WithReadMaxBytes(maxResponse))
	response, err := procedure.CallUnary(ctx, connect.NewRequest(&request))
	if err != nil {
		var none Response
		return none, err
	}
	return *response.Msg, nil
}

// CallWithRetry calls the procedure until the server has answered, or has been unreachable for longer than retryFor.
func (m Method[Request, Response]) CallWithRetry(
	ctx context.Context, c *Client, retryFor time.Duration, request Request,
) (Response, error) {
	var response Response
	err := Retry(ctx, retryFor, func() (err error) {
		response, err = m.Call(ctx, c, request)
		return err
	})
	return response, err
}

// Open sends a request to a route that is not a procedure, and returns the body of a successful answer, which the
// caller closes. The digest fills the route's path, if the path has a placeholder for one.
func (c *Client) Open(
	ctx context.Context, r *Route, d digest.Digest, query url.Values, body io.Reader,
) (io.ReadCloser, error) {
	address := c.Server() + strings.Replace(r.Path, "{digest}", d.String(), 1) + "?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, r.Verb, address, body)
	if err != nil {
		return nil, err
	}

	response, err := c.Do(request)
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		return nil, errorInResponse(response)
	}
	return response.Body, nil
}

// Ping fails unless the server is healthy.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, MaxWait)
	defer cancel()

	body, err := c.Open(ctx, Health, "", nil, nil)
	if err != nil {
		return err
	}
	return body.Close()
}
