package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

const (
	// identityVersion is the version of the format of identity.json.
	identityVersion = 1
	// longestRotationInterval is the longest that the agent uses one credential, however long the credential is valid.
	longestRotationInterval = 24 * time.Hour
	// forever is how long an agent keeps trying to reach its server.
	forever = time.Duration(math.MaxInt64)
)

// identity is what an agent keeps between its starts.
type identity struct {
	Version int `json:"version"`
	// Servers holds the addresses of the server that has issued the credential. The credential is never sent to another
	// server.
	Servers []string `json:"servers"`
	api.Identity
	// Received is when the credential arrived, by this machine's clock.
	Received time.Time `json:"received"`
	// Key is the private key that signs the agent's statements.
	Key []byte `json:"key"`
}

func (l *listener) identityFile() string { return filepath.Join(l.dir, "identity.json") }

// serverAddresses returns the addresses of the server's replicas.
func (l *listener) serverAddresses() []string { return strings.Split(l.client.Servers(), ",") }

// join loads the agent's identity at this server, and registers if the agent has none.
func (l *listener) join(ctx context.Context) error {
	err := l.loadIdentity()
	if errors.Is(err, fs.ErrNotExist) {
		return l.register(ctx)
	}
	if err != nil {
		return fault.WithFix(fmt.Errorf("cannot read %s: %w", l.identityFile(), err),
			"delete it, and the agent registers again")
	}
	if l.identity.Version > identityVersion {
		return fmt.Errorf("%s needs a newer ingot", l.identityFile())
	}

	isIssuer := func(server string) bool { return slices.Contains(l.identity.Servers, server) }
	if slices.ContainsFunc(l.serverAddresses(), isIssuer) {
		return nil
	}
	return l.register(ctx)
}

func (l *listener) loadIdentity() error {
	data, err := os.ReadFile(l.identityFile())
	if err != nil {
		return err
	}
	return json.Unmarshal(data, &l.identity)
}

// register joins the token's pool as a new agent. It keeps trying for as long as the server is unreachable.
func (l *listener) register(ctx context.Context) error {
	token, err := l.Token(ctx)
	if err != nil {
		return err
	}

	var fresh identity
	hasWarned := false
	err = api.Retry(ctx, forever, func() (err error) {
		fresh, err = l.registerOnce(ctx, token)
		if api.IsTransient(err) && !hasWarned && ctx.Err() == nil {
			l.log.Warn("it cannot register yet, and keeps trying", "error", l.client.Explain(err))
			hasWarned = true
		}
		return err
	})
	if err != nil {
		return l.client.Explain(err)
	}

	l.log.Info("it has registered", "id", fresh.ID, "pool", fresh.Pool)
	return l.adoptIdentity(fresh)
}

// registerOnce makes one attempt to register. Each attempt uses a new key, because the server accepts a key only once,
// and an earlier attempt may have succeeded although its response was lost.
func (l *listener) registerOnce(ctx context.Context, token string) (identity, error) {
	key, err := signing.New()
	if err != nil {
		return identity{}, err
	}
	issued, err := api.Register.Call(ctx, l.client.As(token), api.Registration{
		Name:      l.Name,
		Key:       string(key.Public().PEM()),
		Ephemeral: l.Ephemeral,
		Protocol:  api.Protocol,
	})
	return identity{Identity: issued, Key: key.Marshal()}, err
}

// adoptIdentity stores an identity, and only then puts it to use, as the first use of a credential invalidates the
// previous one. An ephemeral agent stores nothing.
func (l *listener) adoptIdentity(fresh identity) error {
	fresh.Version = identityVersion
	fresh.Servers = l.serverAddresses()
	fresh.Received = time.Now()

	if !l.Ephemeral {
		data, _ := json.Marshal(fresh)
		if err := atomicfile.WriteFile(l.identityFile(), data, 0o600); err != nil {
			return err
		}
	}
	l.identity = fresh
	return nil
}

// rotateIfDue replaces the credential once a third of its life is over. After a failure, the end of the next poll tries
// again.
func (l *listener) rotateIfDue(ctx context.Context) {
	// A clock that has been set back far also makes the rotation due.
	age := time.Since(l.identity.Received).Abs()
	life := l.identity.Expires.Sub(l.identity.Issued)
	if age < min(longestRotationInterval, life/3) {
		return
	}

	if err := l.rotate(ctx); err != nil {
		l.log.Warn("it cannot rotate its credential", "error", l.client.Explain(err))
		return
	}
	l.log.Info("it has rotated its credential", "expires", l.identity.Expires)
}

func (l *listener) rotate(ctx context.Context) error {
	issued, err := api.Rotate.Call(context.WithoutCancel(ctx), l.agentClient(), api.None{})
	if err != nil {
		return err
	}
	return l.adoptIdentity(identity{Identity: issued, Key: l.identity.Key})
}
