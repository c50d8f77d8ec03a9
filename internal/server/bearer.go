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
	"unicode"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/database"
)

// A credential's prefix says where to look it up, and lets a scanner find one that has leaked.
const (
	tokenPrefix   = "ingot_token_"
	agentPrefix   = "ingot_agent_"
	jobPrefix     = "ingot_job_"
	sessionPrefix = "ingot_session_"
)

// newCredential has 130 random bits, so a plain hash is enough to store.
func newCredential(prefix string) (value, hash string) {
	value = prefix + strings.ToLower(rand.Text())
	return value, digest.FromString(value).Encoded()
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// bearer is whoever makes a request. One of token, user, agent and job says who.
type bearer struct {
	// role is the highest of its roles, and route what it asks for.
	role  api.Role
	roles roles
	route *api.Route
	user  database.Session
	hash  string
	token api.Token
	agent database.Agent
	job   database.Job
}

func refuse(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

func unable(format string, args ...any) error {
	return refuse(connect.CodeFailedPrecondition, format, args...)
}

func invalid(format string, args ...any) error {
	return refuse(connect.CodeInvalidArgument, format, args...)
}

const unknownToken = "the token is unknown, or has been revoked"

func (s *Server) authenticate(ctx context.Context, header http.Header) (b *bearer, err error) {
	value, _ := strings.CutPrefix(header.Get("Authorization"), "Bearer ")
	b = &bearer{hash: digest.FromString(value).Encoded()}
	unknown := unknownToken
	switch {
	case value == "":
		err, unknown = database.ErrNotFound, "this needs a token"
	case strings.HasPrefix(value, jobPrefix):
		b.role, unknown = api.Worker, "the job's lease has ended"
		b.job, err = s.db.JobWith(ctx, b.hash)
		b.roles = roles{b.job.Project: b.role}
	case strings.HasPrefix(value, sessionPrefix):
		err, unknown = s.findSession(ctx, b), "the session has ended"
	case strings.HasPrefix(value, agentPrefix):
		b.role, b.roles, unknown = api.Agent, roles{api.ReleaseProject: api.Agent}, "the agent's credential is unknown"
		if b.agent, err = s.db.AgentWith(ctx, b.hash); b.agent.Standing == database.Revoked || b.agent.Standing == database.Retired {
			return nil, refuse(connect.CodePermissionDenied, "the agent has been %s", b.agent.Standing)
		} else if err == nil && time.Now().After(b.agent.Expires) {
			return nil, refuse(connect.CodeUnauthenticated, "the agent's credential expired on %s", stamp(b.agent.Expires))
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
	if b.token, err = s.db.Token(ctx, hash); err == nil && time.Now().After(b.token.Expires) {
		return refuse(connect.CodeUnauthenticated, "the token expired on %s", stamp(b.token.Expires))
	}
	b.role, b.roles = b.token.Role, roles{b.token.Project: b.token.Role}
	return err
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") }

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

func checkName(what, name string) error {
	if name == "" || len(name) > 200 || name[0] == '.' || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return invalid("%s needs a name of up to 200 printable bytes that starts with no dot, and not %.200q", what, name)
	}
	return nil
}

// printable makes an agent's words fit for a line of someone's terminal.
func printable(text string) string {
	return fmt.Sprintf("%.300s", strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }), " "))
}
