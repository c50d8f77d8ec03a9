package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// defaultPool is the one that a new server has.
const defaultPool = "default"

// defaultScopes leaves out forks, as a daemon does not isolate its clients.
var defaultScopes = []string{string(cache.Branch), string(cache.Trusted)}

// audited makes a change together with its entry in the audit log.
func (s *Server) audited(ctx context.Context, b *bearer, action, target string, change func(database.Tx) error) error {
	err := s.db.WriteDurably(ctx, func(tx database.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return tx.AuditLog().Add(ctx, b.actor(), action, target)
	})
	if err == nil {
		s.Log.Info(action, "target", target, "actor", b.actor())
	}
	return err
}

func (s *Server) listAudit(ctx context.Context, _ *bearer, cursor api.Cursor) (api.List[api.AuditEntry], error) {
	entries, err := s.db.AuditLog().List(ctx, cursor.After)
	return listOf(convert.Each(entries, convert.ToAPIAuditEntry), err)
}

func (s *Server) putPool(ctx context.Context, b *bearer, pool api.Pool) error {
	err := checkName("a pool", pool.Name)
	for _, project := range pool.Projects {
		err = cmp.Or(err, checkName("a project", project))
	}
	if len(pool.Scopes) == 0 {
		pool.Scopes = defaultScopes
	}
	for _, scope := range pool.Scopes {
		if !slices.Contains(defaultScopes, scope) && scope != string(cache.Fork) {
			err = cmp.Or(err, invalid("there is no scope %.50q; choose from fork, branch and trusted", scope))
		}
	}
	if err != nil {
		return err
	} else if fork := string(cache.Fork); slices.Contains(pool.Scopes, fork) &&
		slices.ContainsFunc(pool.Scopes, func(scope string) bool { return scope != fork }) {
		return invalid("a pool for forks serves no other scope, as a stranger's job must not share a machine with secrets")
	}
	target := fmt.Sprintf("%s for %s in %s", pool.Name, cmp.Or(strings.Join(pool.Projects, ", "), "all projects"),
		strings.Join(pool.Scopes, ", "))
	return s.audited(ctx, b, "set pool", target, func(tx database.Tx) error { return tx.Pools().Put(ctx, record.Pool(pool)) })
}

// checkPool takes no name as that of a pool too.
func (s *Server) checkPool(ctx context.Context, name string) error {
	pools, err := s.db.Pools().List(ctx)
	if err == nil && name != "" && !slices.ContainsFunc(pools, func(p record.Pool) bool { return p.Name == name }) {
		return refuse(connect.CodeNotFound, "there is no pool %.200q; `ingot admin pool set` makes one", name)
	}
	return err
}

func serves(pool record.Pool, project, scope string) bool {
	return slices.Contains(pool.Scopes, scope) && (len(pool.Projects) == 0 || slices.Contains(pool.Projects, project))
}

func (s *Server) putProject(ctx context.Context, b *bearer, project api.Project) error {
	if err := checkName("a project", project.Name); err != nil {
		return err
	}
	for _, prefix := range slices.Concat(project.Pull, project.Push) {
		if ref, err := images.ParseRef(prefix + "/any/name"); err != nil ||
			!strings.HasPrefix(ref.FullName(), prefix+"/") {
			return invalid("%.200q is not HOST or HOST/PATH, such as registry.example.com/team", prefix)
		}
	}
	target := fmt.Sprintf("%s, which may pull from %s and push to %s", project.Name,
		cmp.Or(strings.Join(project.Pull, ", "), "nothing private"),
		cmp.Or(strings.Join(project.Push, ", "), "nothing"))
	return s.audited(ctx, b, "set project", target, func(tx database.Tx) error { return tx.Projects().Put(ctx, record.Project(project)) })
}

// pick returns the one item that has an id, or else a name.
func pick[T any](what, wanted string, items []T, names func(T) (id, name string)) (found T, err error) {
	var ids []string
	for _, item := range items {
		if id, name := names(item); id == wanted {
			return item, nil
		} else if name == wanted && name != "" {
			found = item
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return found, refuse(connect.CodeNotFound, "there is no %s %.200q", what, wanted)
	} else if len(ids) > 1 {
		return found, invalid("more than one %s is called %s; name one by its id: %s", what, wanted,
			strings.Join(ids, ", "))
	}
	return found, nil
}

func releaseSetting(platform string) string { return "release " + platform }

func (s *Server) publishRelease(ctx context.Context, b *bearer, signed api.SignedRelease) error {
	// Whose signature counts is for each agent to say.
	r, _, err := release.Open(signed.Envelope, nil)
	if err != nil {
		return invalid("%v", err)
	} else if err := s.require(ctx, b, api.ReleaseProject, []digest.Digest{r.Digest}); err != nil {
		return err
	}
	return s.audited(ctx, b, "publish release", printable(fmt.Sprint(r.Version, " for ", r.Platform, ", ", r.Digest)),
		func(tx database.Tx) error {
			return tx.Settings().Put(ctx, releaseSetting(printable(r.Platform)), signed.Envelope)
		})
}
