package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
)

// DefaultPool is the pool that a new server has.
const DefaultPool = "default"

// defaultScopes leaves out forks, as a daemon does not isolate its clients from each other.
var defaultScopes = []string{string(cache.Branch), string(cache.Trusted)}

// Pools keeps the pools of agents. A pool serves some scopes of some projects, or of all projects.
type Pools struct {
	db    *database.DB
	audit *auth.AuditLog
}

// NewPools returns the pools of a database.
func NewPools(db *database.DB, audit *auth.AuditLog) *Pools {
	return &Pools{db: db, audit: audit}
}

// AddDefaultPool stores the pool that a new server has.
func AddDefaultPool(ctx context.Context, tx database.Tx) error {
	return tx.Pools().Put(ctx, record.Pool{Name: DefaultPool, Scopes: defaultScopes})
}

// Put creates or replaces a pool.
func (p *Pools) Put(ctx context.Context, caller *auth.Caller, pool api.Pool) error {
	if len(pool.Scopes) == 0 {
		pool.Scopes = defaultScopes
	}
	if err := checkPool(pool); err != nil {
		return err
	}
	served := cmp.Or(strings.Join(pool.Projects, ", "), "all projects")
	target := fmt.Sprintf("%s for %s in %s", pool.Name, served, strings.Join(pool.Scopes, ", "))
	return p.audit.Write(ctx, caller, "set pool", target, func(tx database.Tx) error {
		return tx.Pools().Put(ctx, convert.ToRecordPool(pool))
	})
}

func checkPool(pool api.Pool) error {
	if err := text.CheckName("a pool", pool.Name); err != nil {
		return err
	}
	for _, project := range pool.Projects {
		if err := text.CheckName("a project", project); err != nil {
			return err
		}
	}

	servesForks := false
	servesOthers := false
	for _, scope := range pool.Scopes {
		switch cache.Scope(scope) {
		case cache.Fork:
			servesForks = true
		case cache.Branch, cache.Trusted:
			servesOthers = true
		default:
			return refusal.Invalid("there is no scope %.50q; choose from fork, branch and trusted", scope)
		}
	}
	if servesForks && servesOthers {
		return refusal.Invalid(
			"a pool for forks serves no other scope, as a stranger's job must not share a machine with secrets")
	}
	return nil
}

// CheckExists returns a refusal for a pool that does not exist. It returns nil for an empty name.
func (p *Pools) CheckExists(ctx context.Context, name string) error {
	pools, err := p.db.Pools().List(ctx)
	if err != nil {
		return err
	}
	if name != "" && !slices.ContainsFunc(pools, func(pool record.Pool) bool { return pool.Name == name }) {
		return refusal.NotFound("there is no pool %.200q; `ingot admin pool set` makes one", name)
	}
	return nil
}

// List returns the pools that serve the caller's projects. It names no other project.
func (p *Pools) List(ctx context.Context, caller *auth.Caller, _ api.None) ([]api.Pool, error) {
	pools, err := p.db.Pools().List(ctx)
	if err != nil {
		return nil, err
	}
	var visible []api.Pool
	for _, pool := range pools {
		servesAll := len(pool.Projects) == 0
		pool.Projects = slices.DeleteFunc(pool.Projects, func(project string) bool {
			return caller.RoleIn(project) == ""
		})
		if servesAll || len(pool.Projects) > 0 {
			visible = append(visible, convert.ToAPIPool(pool))
		}
	}
	return visible, nil
}

// poolsServing returns the names of the pools that serve a scope of a project.
func poolsServing(pools []record.Pool, project, scope string) []string {
	var names []string
	for _, pool := range pools {
		servesProject := len(pool.Projects) == 0 || slices.Contains(pool.Projects, project)
		if servesProject && slices.Contains(pool.Scopes, scope) {
			names = append(names, pool.Name)
		}
	}
	return names
}
