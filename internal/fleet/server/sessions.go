package server

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/signin"
	"github.com/ingot-ci/ingot/internal/fleet/web"
)

const (
	// sessionLife is also how long a user keeps a group that the provider has taken from them.
	sessionLife  = 12 * time.Hour
	attemptLife  = 10 * time.Minute
	attemptPlace = "attempt to sign in"
)

// doorkeeper is the page's web.Doorkeeper.
type doorkeeper struct{ *Server }

var signingIn = &api.Route{Path: web.CallbackPath}

func (d doorkeeper) worded(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return d.refusal(ctx, signingIn, err)
}

func (d doorkeeper) Provider(ctx context.Context) (string, error) {
	provider, err := d.provider(ctx)
	if errors.Is(err, database.ErrNotFound) {
		return "", nil
	}
	return provider.Label(), d.worded(ctx, err)
}

type attempt struct {
	signin.Attempt
	Expires time.Time
}

func (d doorkeeper) Begin(ctx context.Context) (location, state string, err error) {
	provider, err := d.provider(ctx)
	if err != nil {
		return "", "", d.worded(ctx, err)
	}
	begun := attempt{Expires: time.Now().Add(attemptLife)}
	location, begun.Attempt, err = provider.Begin(ctx)
	if err != nil {
		return "", "", connect.NewError(connect.CodeUnavailable, err)
	}
	data, _ := json.Marshal(begun)
	return location, base64.RawURLEncoding.EncodeToString(d.safe.seal(attemptPlace, data)), nil
}

func (d doorkeeper) Finish(ctx context.Context, state string, query url.Values) (web.Session, error) {
	var begun attempt
	sealed, _ := base64.RawURLEncoding.DecodeString(state)
	if data, err := d.safe.open(attemptPlace, sealed); err != nil ||
		json.Unmarshal(data, &begun) != nil || time.Now().After(begun.Expires) {
		return web.Session{}, refuse(connect.CodeUnauthenticated,
			"this sign-in has expired, or was begun in another browser")
	}
	provider, err := d.provider(ctx)
	if err != nil {
		return web.Session{}, d.worded(ctx, err)
	}
	person, err := provider.Finish(ctx, begun.Attempt, query)
	if fault.IsMistake(err) {
		return web.Session{}, connect.NewError(connect.CodeUnauthenticated, err)
	} else if err != nil {
		return web.Session{}, connect.NewError(connect.CodeUnavailable, err)
	}
	session, err := d.welcome(ctx, person)
	return session, d.worded(ctx, err)
}

// welcome gives a name to the first account that has it, as a forge lets another take the name of one that has left.
func (s *Server) welcome(ctx context.Context, person signin.Person) (web.Session, error) {
	b := &bearer{user: record.Session{Name: person.Name, Groups: person.Groups, FoldsCase: s.signsInByForge(ctx)}}
	if err := checkName("a user", person.Name); err != nil {
		return web.Session{}, err
	} else if err := s.findRoles(ctx, b); err != nil {
		return web.Session{}, err
	}
	return s.openSession(ctx, b, b.user, time.Now().Add(sessionLife), func(tx database.Tx) error {
		owner, err := tx.Users().BindName(ctx, person.Name, printable(person.Subject))
		if err == nil && owner != printable(person.Subject) {
			return refuse(connect.CodePermissionDenied,
				"another account has signed in as %s before; an admin frees the name with `ingot admin user forget %[1]s`", person.Name)
		}
		return err
	})
}

func (d doorkeeper) WithToken(ctx context.Context, token string) (web.Session, error) {
	b := &bearer{hash: hashOf(strings.TrimSpace(token))}
	switch err := d.findToken(ctx, b, b.hash); {
	case errors.Is(err, database.ErrNotFound):
		return web.Session{}, refuse(connect.CodeUnauthenticated, unknownToken)
	case err != nil:
		return web.Session{}, d.worded(ctx, err)
	case b.role == api.Registrar:
		return web.Session{}, refuse(connect.CodePermissionDenied, "that token is for agents to join a pool")
	}
	session, err := d.openSession(ctx, b, record.Session{Token: b.hash}, time.Now().Add(sessionLife),
		func(database.Tx) error { return nil })
	return session, d.worded(ctx, err)
}

func (s *Server) openSession(
	ctx context.Context,
	b *bearer,
	who record.Session,
	expires time.Time,
	check func(database.Tx) error,
) (web.Session, error) {
	value, hash := newCredential(sessionPrefix)
	return web.Session{Value: value, Expires: expires}, s.audited(ctx, b, "sign in", "to the web page",
		func(tx database.Tx) error {
			if err := check(tx); err != nil {
				return err
			}
			return tx.Sessions().Add(ctx, hash, who, expires)
		})
}

func (d doorkeeper) End(ctx context.Context, session string) error {
	return d.worded(ctx, d.db.Sessions().Delete(ctx, hashOf(session)))
}

// findSession reads the roles afresh, so that one that is taken away is gone at once.
func (s *Server) findSession(ctx context.Context, b *bearer) error {
	session, err := s.db.Sessions().Get(ctx, b.hash)
	if err != nil {
		return err
	} else if session.Token != "" {
		return s.findToken(ctx, b, session.Token)
	}
	b.user = session
	return s.findRoles(ctx, b)
}
