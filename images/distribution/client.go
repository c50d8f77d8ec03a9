// Package distribution is the client of OCI registries. It adds to
// go-containerregistry a bound on silence, downloads that resume, and the
// habits in which well-known registries differ from the specification.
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
	// attempts is how often in a row a request may fail before its error counts.
	attempts = 3
)

// Patience is how long a registry may stay silent, where no setting says otherwise.
const Patience = 30 * time.Second

// backoff spaces the attempts at a request that has failed in a way that may pass.
var backoff = remote.Backoff{Duration: time.Second, Factor: 3, Jitter: 0.1, Steps: attempts}

// passingStatuses are the answers of a registry, or of a proxy before it, that is only busy.
var passingStatuses = []int{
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

// Client talks to any registry. It is safe for concurrent use. It remembers
// for good which blobs it has sent, so a long-lived process takes a new one for each task.
type Client struct {
	keychain authn.Keychain
	// wire retries requests and bounds their silence, but knows no credentials.
	wire   http.RoundTripper
	puller *remote.Puller
	pusher *remote.Pusher
	// sessions maps each repository and scope to the *http.Client that has logged in for it.
	sessions sync.Map
}

// New returns a client with the user's Docker credentials, and gives up on a registry after that much silence.
func New(patience time.Duration) *Client {
	return newClient(authn.DefaultKeychain, connections(), patience)
}

// Anonymous returns a client that has no credentials.
func Anonymous() *Client { return newClient(authn.NewMultiKeychain(), connections(), Patience) }

func newClient(keychain authn.Keychain, pool http.RoundTripper, patience time.Duration) *Client {
	watched := watchdog{next: pool, patience: patience}
	options := []remote.Option{
		remote.WithAuthFromKeychain(keychain),
		remote.WithUserAgent(userAgent),
		remote.WithTransport(watched),
		remote.WithRetryBackoff(backoff),
		remote.WithRetryPredicate(mayPass),
		remote.WithRetryStatusCodes(passingStatuses...),
	}
	retrying := transport.NewRetry(watched,
		transport.WithRetryBackoff(backoff),
		transport.WithRetryPredicate(mayPass),
		transport.WithRetryStatusCodes(passingStatuses...))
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

// session returns a client for the requests that go-containerregistry cannot make.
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
		return strings.IndexAny(lastLabel, "0123456789") == 0
	}
	address = address.WithZone("").Unmap()
	return !address.IsGlobalUnicast() || address.IsPrivate()
}
