package auth

import (
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
)

// roles holds a caller's role in each project.
type roles map[string]api.Role

// allProjects is the key in roles of a role that holds in every project.
const allProjects = ""

// userRoles holds the roles that a user can have, from the lowest to the highest.
var userRoles = []api.Role{api.Reader, api.Member, api.Admin}

// higherRole returns the higher of two roles, either of which may be empty.
func higherRole(a, b api.Role) api.Role {
	if a == "" || slices.Index(userRoles, b) > slices.Index(userRoles, a) {
		return b
	}
	return a
}

// RoleIn returns the caller's role in a project. It is empty for a project that the caller may not see.
func (c *Caller) RoleIn(project string) api.Role {
	return higherRole(c.roles[project], c.roles[allProjects])
}

// mayUseRoute reports whether the request's route is open to the caller in any project.
func (c *Caller) mayUseRoute() bool {
	for _, role := range c.roles {
		if slices.Contains(c.route.Roles, role) {
			return true
		}
	}
	return false
}

// CheckRole returns a refusal unless the request's route is open to the caller in a project.
func (c *Caller) CheckRole(project string) error {
	role := c.RoleIn(project)
	if role == "" {
		return refusal.Denied("the token is not for the project %.200q", project)
	}
	if !slices.Contains(c.route.Roles, role) {
		return refusal.Denied("the role %s may not do this", role)
	}
	return nil
}

// SeesAllProjects reports whether the caller has a role that holds in every project.
func (c *Caller) SeesAllProjects() bool { return c.roles[allProjects] != "" }

// VisibleProjects returns the projects that the caller may read. It returns nil for all, and an empty slice for none.
func (c *Caller) VisibleProjects() []string {
	if c.SeesAllProjects() {
		return nil
	}
	return append([]string{}, slices.Sorted(maps.Keys(c.roles))...)
}

// Project returns the project that a request is about, if the request's route is open to the caller there.
// A caller who has only one project need not name it.
func (c *Caller) Project(named string) (string, error) {
	if named == "" {
		visible := c.VisibleProjects()
		if len(visible) != 1 {
			return "", refusal.Invalid("the token is for all projects, so name one, as with --project")
		}
		return visible[0], c.CheckRole(visible[0])
	}

	// A caller who sees all projects may name a new one. Among the reserved names, an admin may use only
	// api.ReleaseProject.
	mayBeNew := c.SeesAllProjects() && c.roles[named] == ""
	isForReleases := named == api.ReleaseProject && c.Role == api.Admin
	if mayBeNew && !isForReleases {
		if err := text.CheckName("a project", named); err != nil {
			return "", err
		}
	}
	return named, c.CheckRole(named)
}
