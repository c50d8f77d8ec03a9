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

	"github.com/ingot-ci/ingot/internal/system/atomicfile"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

const (
	identityVersion = 1
	forever         = time.Duration(math.MaxInt64)
)

// identity is what an agent keeps between its starts.
type identity struct {
	Version int `json:"version"`
	// Servers holds the addresses that the credential is for. It is sent to no others.
	Servers []string `json:"servers"`
	api.Identity
	// Received is by this machine's clock.
	Received time.Time `json:"received"`
	// Key signs evidence.
	Key []byte `json:"key"`
}

func (l *listener) identityFile() string { return filepath.Join(l.dir, "identity.json") }

// join registers, unless the agent has an identity at this server.
func (l *listener) join(ctx context.Context) error {
	data, err := os.ReadFile(l.identityFile())
	if err == nil {
		err = json.Unmarshal(data, &l.identity)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fault.WithFix(fmt.Errorf("cannot read %s: %w", l.identityFile(), err),
			"delete it, and the agent registers again")
	case l.identity.Version > identityVersion:
		return fmt.Errorf("%s needs a newer ingot", l.identityFile())
	case slices.ContainsFunc(strings.Split(l.client.Servers(), ","),
		func(server string) bool { return slices.Contains(l.identity.Servers, server) }):
		return nil
	}
	return l.register(ctx)
}

func (l *listener) register(ctx context.Context) error {
	token, err := l.Token(ctx)
	if err != nil {
		return err
	}
	var fresh identity
	away := false
	err = api.Retry(ctx, forever, func() error {
		// The server takes each key once, and an answer may have been lost.
		key, err := signing.New()
		if err != nil {
			return err
		}
		fresh.Key = key.Marshal()
		fresh.Identity, err = api.Register.Call(ctx, l.client.As(token), api.Registration{
			Name:      l.Name,
			Key:       string(key.Public().PEM()),
			Ephemeral: l.Ephemeral,
			Protocol:  api.Protocol,
		})
		if api.IsPassing(err) && !away && ctx.Err() == nil {
			l.log.Warn("it cannot register yet, and keeps trying", "error", l.client.Explain(err))
			away = true
		}
		return err
	})
	if err != nil {
		return l.client.Explain(err)
	}
	l.log.Info("it has registered", "id", fresh.ID, "pool", fresh.Pool)
	return l.keep(fresh)
}

// keep comes before a credential's first use, which ends the one before it.
func (l *listener) keep(fresh identity) error {
	fresh.Version = identityVersion
	fresh.Servers = strings.Split(l.client.Servers(), ",")
	fresh.Received = time.Now()
	if data, _ := json.Marshal(fresh); !l.Ephemeral {
		if err := atomicfile.WriteFile(l.identityFile(), data, 0o600); err != nil {
			return err
		}
	}
	l.identity = fresh
	return nil
}

// rotateIfDue leaves a failure to the next poll's end.
func (l *listener) rotateIfDue(ctx context.Context) {
	fresh := l.identity
	if time.Since(fresh.Received).Abs() < min(24*time.Hour, fresh.Expires.Sub(fresh.Issued)/3) {
		return
	}
	var err error
	fresh.Identity, err = api.Rotate.Call(context.WithoutCancel(ctx), l.client.As(fresh.Credential), api.None{})
	if err == nil {
		err = l.keep(fresh)
	}
	if err != nil {
		l.log.Warn("it cannot rotate its credential", "error", l.client.Explain(err))
	} else {
		l.log.Info("it has rotated its credential", "expires", fresh.Expires)
	}
}
