package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

// operator is whoever has the server's files, and so needs no token.
var operator = &bearer{role: api.Admin, token: api.Token{Name: "the server's operator", ID: "local"}}

func addToken(ctx context.Context, tx database.Tx, token *api.Token) error {
	var hash string
	token.Value, hash = newCredential(tokenPrefix)
	return tx.Tokens().Add(ctx, convert.ToRecordToken(*token), hash)
}

func (s *Server) writeAdminToken(ctx context.Context, tx database.Tx) error {
	token := api.Token{ID: newID(), Name: "admin-token", Role: api.Admin, Expires: time.Now().AddDate(1, 0, 0).UTC()}
	if err := addToken(ctx, tx, &token); err != nil {
		return err
	} else if err := tx.AuditLog().Add(ctx, operator.actor(), "create token", describeToken(token)); err != nil {
		return err
	}
	return atomicfile.WriteFile(s.Home.AdminToken(), []byte(token.Value+"\n"), 0o600)
}

// RenewAdminToken writes a new admin's token into the home. Earlier ones stay valid.
func (s *Server) RenewAdminToken(ctx context.Context) error {
	return s.db.WriteDurably(ctx, func(tx database.Tx) error { return s.writeAdminToken(ctx, tx) })
}

// InviteAgent returns a token with which an agent in this process can join the default pool.
func (s *Server) InviteAgent(ctx context.Context) (string, error) {
	token, err := s.createToken(ctx, operator, api.Token{
		Name:    "with-agent",
		Role:    api.Registrar,
		Pool:    defaultPool,
		Expires: time.Now().Add(time.Minute),
	})
	return token.Value, err
}

func describeToken(token api.Token) string {
	text := fmt.Sprintf("%s of the role %s", token.ID, token.Role)
	if token.Project != "" {
		return text + " for the project " + token.Project
	} else if token.Pool != "" {
		return text + " for the pool " + token.Pool
	}
	return text
}

func (s *Server) checkToken(ctx context.Context, token api.Token) error {
	switch role := token.Role; {
	case !slices.Contains([]api.Role{api.Admin, api.Member, api.Reader, api.Registrar}, role):
		return invalid("there is no role %.50q; choose from admin, member, read-only and agent", role)
	case !token.Expires.After(time.Now()):
		return invalid("a token needs a time in the future at which it expires")
	case (role == api.Registrar) != (token.Pool != ""):
		return invalid("a token has a pool if, and only if, its role is agent")
	case role == api.Member && token.Project == "":
		return invalid("a member's token needs a project")
	case token.Project != "" && role != api.Member && role != api.Reader:
		return invalid("a token of the role %s has no project", role)
	case token.Project != "":
		return checkName("a project", token.Project)
	}
	return s.checkPool(ctx, token.Pool)
}

func (s *Server) createToken(ctx context.Context, b *bearer, token api.Token) (api.Token, error) {
	if err := s.checkToken(ctx, token); err != nil {
		return token, err
	}
	token.ID, token.Name, token.Expires = newID(), printable(token.Name), token.Expires.UTC()
	err := s.audited(ctx, b, "create token", describeToken(token), func(tx database.Tx) error {
		if token.Project != "" {
			if err := tx.Projects().Add(ctx, token.Project); err != nil {
				return err
			}
		}
		return addToken(ctx, tx, &token)
	})
	return token, err
}

func (s *Server) revokeToken(ctx context.Context, b *bearer, named api.NameRef) error {
	tokens, err := s.db.Tokens().List(ctx)
	if err != nil {
		return err
	}
	token, err := pick("token", named.Name, convert.Each(tokens, convert.ToAPIToken), func(t api.Token) (string, string) { return t.ID, t.Name })
	if err != nil {
		return err
	}
	return s.audited(ctx, b, "revoke token", describeToken(token),
		func(tx database.Tx) error { return tx.Tokens().Delete(ctx, token.ID) })
}
