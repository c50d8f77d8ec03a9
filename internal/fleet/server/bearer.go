package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// A credential's prefix says where to look it up, and lets a scanner find one that has leaked.
const (
	tokenPrefix   = "ingot_token_"
	agentPrefix   = "ingot_agent_"
	jobPrefix     = "ingot_job_"
	sessionPrefix = "ingot_session_"
)

func newCredential(prefix string) (value, hash string) {
	value = prefix + strings.ToLower(rand.Text())
	return value, hashOf(value)
}

// hashOf is what is stored of a credential. That has 130 random bits, so a plain hash is enough.
func hashOf(credential string) string { return digest.FromString(credential).Encoded() }

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// bearer is whoever makes a request. One of token, user, agent and job says who.
type bearer struct {
	// role is the highest of its roles, and route what it asks for.
	role  api.Role
	roles roles
	route *api.Route
	user  record.Session
	hash  string
	token api.Token
	agent record.Agent
	job   record.QueuedJob
}

const unknownToken = "the token is unknown, or has been revoked"

func (s *Server) authenticate(ctx context.Context, header http.Header) (b *bearer, err error) {
	value, _ := strings.CutPrefix(header.Get("Authorization"), "Bearer ")
	b = &bearer{hash: hashOf(value)}
	unknown := unknownToken
	switch {
	case value == "":
		err = database.ErrNotFound
		unknown = "this needs a token"
	case strings.HasPrefix(value, jobPrefix):
		b.role = api.Worker
		unknown = "the job's lease has ended"
		b.job, err = s.db.JobLeases().ByCredential(ctx, b.hash)
		b.roles = roles{b.job.Project: b.role}
	case strings.HasPrefix(value, sessionPrefix):
		err = s.findSession(ctx, b)
		unknown = "the session has ended"
	case strings.HasPrefix(value, agentPrefix):
		b.role = api.Agent
		b.roles = roles{api.ReleaseProject: api.Agent}
		unknown = "the agent's credential is unknown"
		b.agent, err = s.db.Agents().ByCredential(ctx, b.hash)
		if b.agent.Status == record.Revoked || b.agent.Status == record.Retired {
			return nil, refuse(connect.CodePermissionDenied, "the agent has been %s", b.agent.Status)
		} else if err == nil && time.Now().After(b.agent.Expires) {
			return nil, refuse(connect.CodeUnauthenticated, "the agent's credential expired on %s",
				stamp(b.agent.Expires))
		}
	default:
		err = s.findToken(ctx, b, b.hash)
	}
	if errors.Is(err, database.ErrNotFound) {
		return nil, refuse(connect.CodeUnauthenticated, "%s", unknown)
	}
	return b, err
}

func (s *Server) findToken(ctx context.Context, b *bearer, hash string) (err error) {
	token, err := s.db.Tokens().ByHash(ctx, hash)
	b.token = convert.ToAPIToken(token)
	if err == nil && time.Now().After(b.token.Expires) {
		return refuse(connect.CodeUnauthenticated, "the token expired on %s", stamp(b.token.Expires))
	}
	b.role = b.token.Role
	b.roles = roles{b.token.Project: b.token.Role}
	return err
}

// name is how a user or a token is known as an approver.
func (b *bearer) name() string {
	return cmp.Or(b.user.Name, "token:"+cmp.Or(b.token.Name, b.token.ID))
}

// actor names the bearer in logs.
func (b *bearer) actor() string {
	switch {
	case b.role == api.Agent:
		return fmt.Sprintf("agent %s (%s)", b.agent.Name, b.agent.ID)
	case b.role == api.Worker:
		return fmt.Sprintf("job %s of run %s", b.job.Name, b.job.Run)
	case b.user.Name != "":
		return b.user.Name
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(b.token.Name, string(b.role)), b.token.ID)
}
