package auth

import (
	"crypto/rand"
	"strings"

	"github.com/opencontainers/go-digest"
)

// Prefix begins a credential. It says where to look the credential up, and lets a scanner find one that has leaked.
type Prefix string

// The prefixes of each kind of credential.
const (
	TokenPrefix   Prefix = "ingot_token_"
	AgentPrefix   Prefix = "ingot_agent_"
	JobPrefix     Prefix = "ingot_job_"
	SessionPrefix Prefix = "ingot_session_"
)

func (p Prefix) begins(credential string) bool { return strings.HasPrefix(credential, string(p)) }

// NewCredential returns a credential for its holder, and the hash that the database stores in its place.
func NewCredential(prefix Prefix) (credential, hash string) {
	credential = string(prefix) + strings.ToLower(rand.Text())
	return credential, hashOf(credential)
}

// hashOf returns what is stored of a credential. A credential has 130 random bits, so a plain hash is enough.
func hashOf(credential string) string { return digest.FromString(credential).Encoded() }
