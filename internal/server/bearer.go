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
	tokenPrefix = "ingot_token_"
	agentPrefix = "ingot_agent_"
	jobPrefix   = "ingot_job_"
)

// newCredential has 130 random bits, so a plain hash is enough to store.
func newCredential(prefix string) (value, hash string) {
	value = prefix + strings.ToLower(rand.Text())
	return value, digest.FromString(value).Encoded()
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// bearer is whoever makes a request. One of token, agent and job is set.
type bearer struct {
	role  api.Role
	hash  string
	token api.Token
	agent database.Agent
	job   database.Job
}

func refuse(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

func invalid(format string, args ...any) error {
	return refuse(connect.CodeInvalidArgument, format, args...)
}

func (s *Server) authenticate(ctx context.Context, header http.Header) (b *bearer, err error) {
	value, _ := strings.CutPrefix(header.Get("Authorization"), "Bearer ")
	b = &bearer{hash: digest.FromString(value).Encoded()}
	unknown := "the token is unknown, or has been revoked"
	switch {
	case value == "":
		err, unknown = database.ErrNotFound, "this needs a token"
	case strings.HasPrefix(value, jobPrefix):
		b.role, unknown = api.Worker, "the job's lease has ended"
		b.job, err = s.db.JobWith(ctx, b.hash)
	case strings.HasPrefix(value, agentPrefix):
		b.role, unknown = api.Agent, "the agent's credential is unknown"
		if b.agent, err = s.db.AgentWith(ctx, b.hash); b.agent.Standing == database.Revoked || b.agent.Standing == database.Retired {
			return nil, refuse(connect.CodePermissionDenied, "the agent has been %s", b.agent.Standing)
		} else if err == nil && time.Now().After(b.agent.Expires) {
			return nil, refuse(connect.CodeUnauthenticated, "the agent's credential expired on %s", stamp(b.agent.Expires))
		}
	default:
		if b.token, err = s.db.Token(ctx, b.hash); err == nil && time.Now().After(b.token.Expires) {
			return nil, refuse(connect.CodeUnauthenticated, "the token expired on %s", stamp(b.token.Expires))
		}
		b.role = b.token.Role
	}
	if errors.Is(err, database.ErrNotFound) {
		return nil, refuse(connect.CodeUnauthenticated, "%s", unknown)
	}
	return b, err
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") }

// actor names the bearer in logs.
func (b *bearer) actor() string {
	switch b.role {
	case api.Agent:
		return fmt.Sprintf("agent %s (%s)", b.agent.Name, b.agent.ID)
	case api.Worker:
		return fmt.Sprintf("job %s of run %s", b.job.Name, b.job.Run)
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(b.token.Name, string(b.role)), b.token.ID)
}

// own is empty for a bearer that may see all projects.
func (b *bearer) own() string {
	if b.role == api.Agent {
		return api.ReleaseProject
	}
	return cmp.Or(b.token.Project, b.job.Project)
}

// visible returns the projects that a bearer may read, or nil for all.
func (b *bearer) visible() []string {
	if b.own() == "" {
		return nil
	}
	return []string{b.own()}
}

// project returns the one that a request is about.
func (b *bearer) project(named string) (string, error) {
	switch own := b.own(); {
	case own != "" && named != "" && named != own:
		return "", refuse(connect.CodePermissionDenied, "the token is not for the project %.200q", named)
	case own != "":
		return own, nil
	case named == "":
		return "", invalid("the token is for all projects, so name one, as with --project")
	case named == api.ReleaseProject && b.role == api.Admin:
		return named, nil
	}
	return named, checkName("a project", named)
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
