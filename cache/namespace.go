package cache

import (
	"fmt"

	"github.com/opencontainers/go-digest"
)

// Scope is a run's level of trust. Each scope stores its entries apart, and reads those of another scope only where
// the code asks for them.
type Scope string

// The scopes. A run on the user's own machine is Local, and a run for a fork's pull request is Fork.
const (
	Local   Scope = "local"
	Fork    Scope = "fork"
	Branch  Scope = "branch"
	Trusted Scope = "trusted"
)

// ForkID identifies a fork. The command or server that starts a run works it out, and a pipeline cannot influence it.
type ForkID string

// NewForkID hashes the facts that identify a fork. The result is short and plain enough for a registry's tag.
func NewForkID(facts ...string) ForkID {
	return ForkID(digest.FromString(fmt.Sprintf("%q", facts)).Encoded()[:32])
}

// Namespace is the part of a store that one project uses in one scope.
type Namespace struct {
	Project string
	Scope   Scope
	// Fork is empty unless the scope is Fork. Forks do not trust each other, so each has a namespace of its own.
	Fork ForkID
}

// ScopeName returns the name under which the scope's entries are stored. A fork's name includes its ID.
func (n Namespace) ScopeName() string {
	if n.Scope == Fork {
		return string(Fork) + "-" + string(n.Fork)
	}
	return string(n.Scope)
}

// Trusted returns the project's trusted namespace, whose results all other scopes may read.
func (n Namespace) Trusted() Namespace {
	return Namespace{Project: n.Project, Scope: Trusted}
}

// Name returns a name that is unique to this namespace and the given parts.
func (n Namespace) Name(parts ...string) string {
	return fmt.Sprintf("%q %q %q", n.ScopeName(), n.Project, parts)
}
