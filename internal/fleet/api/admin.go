package api

import (
	"maps"
	"time"
)

// ReleaseProject holds the binaries that agents update to. No other project's name starts with a dot.
const ReleaseProject = ".releases"

// NameRef names an agent or a token, by its id or its name.
type NameRef struct {
	Name string `json:"name"`
}

// Pool is a group of agents, and what it serves.
type Pool struct {
	Name string `json:"name"`
	// Projects is empty for all.
	Projects []string `json:"projects,omitempty"`
	Scopes   []string `json:"scopes"`
}

// Project has runs, caches, vars and secrets of its own.
type Project struct {
	Name string `json:"name"`
	// Pull holds the repositories, and those below them, that its runs may read with the server's credentials, and Push those that they may also write.
	Pull []string `json:"pull,omitempty"`
	Push []string `json:"push,omitempty"`
}

// AgentState is what the server knows of an agent.
type AgentState struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Pool      string    `json:"pool"`
	KeyID     string    `json:"key_id"`
	Ephemeral bool      `json:"ephemeral,omitempty"`
	Profile   Profile   `json:"profile"`
	Seen      time.Time `json:"seen"`
	Online    bool      `json:"online"`
	// Why says why it is offline or takes no work, where that is known.
	Why      string `json:"why,omitempty"`
	Busy     int    `json:"busy"`
	Outdated bool   `json:"outdated,omitempty"`
}

// Token is a bearer's rights.
type Token struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	Role Role   `json:"role"`
	// Project is required for a member, and Pool for an agent.
	Project string    `json:"project,omitempty"`
	Pool    string    `json:"pool,omitempty"`
	Expires time.Time `json:"expires"`
	Value   string    `json:"value,omitempty"`
}

// Variable is a var or a secret.
type Variable struct {
	Project string `json:"project"`
	// Environment limits it to the jobs of that one, where it goes before the project's.
	Environment string `json:"environment,omitempty"`
	Name        string `json:"name"`
	Secret      bool   `json:"secret,omitempty"`
	TrustedOnly bool   `json:"trusted_only,omitempty"`
	Value       string `json:"value,omitempty"`
}

// AuditEntry is an entry of the audit log.
type AuditEntry struct {
	ID     int64     `json:"id"`
	Time   time.Time `json:"time"`
	Actor  string    `json:"actor"`
	Action string    `json:"action"`
	Target string    `json:"target"`
}

// SignedRelease is an envelope about a binary.
type SignedRelease struct {
	Envelope []byte `json:"envelope"`
}

// Vars lays those that come with a run over a project's, and over those of each of its environments.
func Vars(
	stored []Variable,
	given map[string]string,
) (vars map[string]string, byEnvironment map[string]map[string]string) {
	byEnvironment = map[string]map[string]string{"": {}}
	for _, v := range stored {
		if _, overridden := given[v.Name]; v.Secret || overridden {
			continue
		} else if byEnvironment[v.Environment] == nil {
			byEnvironment[v.Environment] = map[string]string{}
		}
		byEnvironment[v.Environment][v.Name] = v.Value
	}
	vars = byEnvironment[""]
	maps.Copy(vars, given)
	delete(byEnvironment, "")
	return vars, byEnvironment
}
