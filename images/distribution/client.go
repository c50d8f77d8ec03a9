// Package distribution is the client of OCI registries. To go-containerregistry it adds a time-out for a silent
// registry, downloads that resume, and the ways in which well-known registries differ from the specification.
//
// This package is not stable: only pipeline and job keep their exported names.
package distribution

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	userAgent = "ingot"
	// attempts is how often in a row a request is tried before its error is returned.
	attempts = 3
)

// Patience is how long a registry may stay silent before a request fails, unless a setting gives another time-out.
const Patience = 30 * time.Second

// backoff gives the pauses between the attempts at a request that has failed with a transient error.
var backoff = remote.Backoff{Duration: time.Second, Factor: 3, Jitter: 0.1, Steps: attempts}

// transientStatuses are the statuses with which a registry, or a proxy in front of it, says that it is only busy.
var transientStatuses = []int{
	http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	499, // nginx has lost the connection.
	522, // Cloudflare cannot reach the registry.
}

// connections is shared by all clients, so that they share idle connections.
var connections = sync.OnceValue(func() *http.Transport {
	pool := remote.DefaultTransport.(*http.Transport).Clone()
	// Without pings, the next attempt at a stalled request would go down the same dead connection.
	pool.HTTP2 = &http.HTTP2Config{SendPingTimeout: Patience / 2, PingTimeout: Patience / 2}
	return pool
})

// Client talks to any registry. It is safe for concurrent use. It never forgets which blobs it has sent, even if
// the registry deletes them, so a long-lived process makes a new Client for each task.
type Client struct {
	keychain authn.Keychain
	// wire retries requests and times out silent ones, but sends no credentials.
	wire   http.RoundTripper
	puller *remote.Puller
	pusher *remote.Pusher
	// sessions maps each repository and scope to the *http.Client that has logged in for it.
	sessions sync.Map
}

// New returns a client that uses the user's Docker credentials. A request fails once its registry has been silent
// for the time-out.
func New(timeout time.Duration) *Client {
	return newClient(dockerKeychain{}, connections(), timeout)
}

// Anonymous returns a client that has no credentials.
func Anonymous() *Client { return newClient(authn.NewMultiKeychain(), connections(), Patience) }

func newClient(keychain authn.Keychain, pool http.RoundTripper, timeout time.Duration) *Client {
	watched := watchdog{next: pool, timeout: timeout}
	options := []remote.Option{
		remote.WithAuthFromKeychain(keychain),
		remote.WithUserAgent(userAgent),
		remote.WithTransport(watched),
		remote.WithRetryBackoff(backoff),
		remote.WithRetryPredicate(isTransient),
		remote.WithRetryStatusCodes(transientStatuses...),
	}
	retrying := transport.NewRetry(watched,
		transport.WithRetryBackoff(backoff),
		transport.WithRetryPredicate(isTransient),
		transport.WithRetryStatusCodes(transientStatuses...))
	// These fail only for options that contradict each other.
	puller, _ := remote.NewPuller(options...)
	pusher, _ := remote.NewPusher(options...)
	return &Client{
		keychain: keychain,
		wire:     transport.NewUserAgent(retrying, userAgent),
		puller:   puller,
		pusher:   pusher,
	}
}

// session returns an HTTP client that has logged in for some actions on a repository. It is for the requests that
// go-containerregistry cannot make.
func (c *Client) session(ctx context.Context, repository name.Repository, actions string) (*http.Client, error) {
	key := repository.Scheme() + " " + repository.Name() + " " + actions
	if known, found := c.sessions.Load(key); found {
		return known.(*http.Client), nil
	}
	credentials, err := authn.Resolve(ctx, c.keychain, repository)
	if err != nil {
		return nil, err
	}
	scopes := []string{repository.Scope(actions)}
	loggedIn, err := transport.NewWithContext(ctx, repository.Registry, credentials, c.wire, scopes)
	if err != nil {
		return nil, err
	}
	session := &http.Client{Transport: loggedIn, CheckRedirect: checkRedirect}
	c.sessions.Store(key, session)
	return session, nil
}

// urlOf returns the address of one of a repository's blobs or manifests.
func urlOf(repository name.Repository, collection, reference string) string {
	return fmt.Sprintf("%s://%s/v2/%s/%s/%s",
		repository.Scheme(), repository.RegistryStr(), repository.RepositoryStr(), collection, reference)
}

var errRedirect = errors.New("it redirects")

// checkRedirect keeps a registry from sending the client to a private address,
// as go-containerregistry does for its own requests.
func checkRedirect(request *http.Request, via []*http.Request) error {
	const maxRedirects = 10
	host := request.URL.Hostname()
	if len(via) >= maxRedirects {
		return fmt.Errorf("%w more than %d times", errRedirect, maxRedirects)
	}
	if host != via[0].URL.Hostname() && mayBePrivate(host) {
		return fmt.Errorf("%w to the private address %q", errRedirect, host)
	}
	return nil
}

func mayBePrivate(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		// No top-level domain starts with a digit, so this is an address in an old notation, such as 127.1.
		lastLabel := host[strings.LastIndex(host, ".")+1:]
		return lastLabel != "" && lastLabel[0] >= '0' && lastLabel[0] <= '9'
	}
	address = address.WithZone("").Unmap()
	return !address.IsGlobalUnicast() || address.IsPrivate()
}
