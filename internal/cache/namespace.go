package cache

import "fmt"

// Scope is a level of trust. What one scope stored, no other reads by accident.
type Scope string

// The scopes. Local is that of a run on the user's own machine, and Fork that of a fork's pull request.
const (
	Local   Scope = "local"
	Fork    Scope = "fork"
	Branch  Scope = "branch"
	Trusted Scope = "trusted"
)

// Namespace is the part of a store that one project uses in one scope.
type Namespace struct {
	Project string
	Scope   Scope
}

// Name returns a name that is unique to this namespace and the given parts.
func (n Namespace) Name(parts ...string) string {
	return fmt.Sprintf("%q %q %q", n.Scope, n.Project, parts)
}
