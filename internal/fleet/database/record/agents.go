package record

import "time"

// AgentStatus says what an agent may do.
type AgentStatus string

// The statuses of an agent.
const (
	// Active agents take jobs.
	Active AgentStatus = "active"
	// Draining agents finish their current jobs, and take no more.
	Draining AgentStatus = "draining"
	// Retired agents are locked out, but what their key has signed is still trusted.
	Retired AgentStatus = "retired"
	// Revoked agents are locked out, and their key is not trusted.
	Revoked AgentStatus = "revoked"
)

// Agent is an agent that has registered.
type Agent struct {
	ID        string
	Name      string
	Pool      string
	Ephemeral bool
	// Key is the public key of the agent's statements in PEM form, and KeyID is its ID.
	KeyID  string
	Key    string
	Status AgentStatus
	// CredentialHash is the hash of the agent's credential, which is valid until Expires.
	CredentialHash string
	Expires        time.Time
	Profile        Profile
	Seen           time.Time
	// OfflineReason is empty unless the agent is known to be offline.
	OfflineReason string
}

// Profile is what an agent has last said about itself.
type Profile struct {
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
	// Platform is the platform of the agent's binary.
	Platform     string   `json:"platform"`
	Capabilities []string `json:"capabilities"`
	Slots        int      `json:"slots"`
	// Updates is true if the agent wants to be offered new releases.
	Updates bool `json:"updates,omitempty"`
	// Paused says why the agent takes no work, or is empty.
	Paused string `json:"paused,omitempty"`
}
