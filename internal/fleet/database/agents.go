package database

import (
	"context"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// Standing is what an agent may do.
type Standing string

// The standings. The key of a Retired agent is still trusted.
const (
	Active   Standing = "active"
	Draining Standing = "draining"
	Retired  Standing = "retired"
	Revoked  Standing = "revoked"
)

// Agent is one that has registered.
type Agent struct {
	ID, Name, Pool string
	Ephemeral      bool
	KeyID, Key     string
	Standing       Standing
	// Hash is that of its credential.
	Hash    string
	Expires time.Time
	Profile api.Profile
	Seen    time.Time
	// Gone says why it is known to be offline, or is empty.
	Gone string
}

const selectAgents = "SELECT id, name, pool, ephemeral, key_id, public_key, state, hash, expires, profile, seen, gone FROM agents "

func agentColumns(a *Agent) []any {
	return []any{
		&a.ID, &a.Name, &a.Pool, &a.Ephemeral, &a.KeyID, &a.Key, &a.Standing, &a.Hash, (*moment)(&a.Expires),
		document(&a.Profile), (*moment)(&a.Seen), &a.Gone,
	}
}

// AddAgent registers one. It is false if another has its key.
func (tx Tx) AddAgent(ctx context.Context, a Agent) (bool, error) {
	return tx.exec(ctx,
		`INSERT INTO agents (id, name, pool, ephemeral, key_id, public_key, state, hash, expires, seen, gone)
		VALUES ($1, $2, $3, $4, $5, $6, 'active', $7, $8, $9, 'it has not connected since it registered') ON CONFLICT DO NOTHING`,
		a.ID, a.Name, a.Pool, a.Ephemeral, a.KeyID, a.Key, a.Hash, a.Expires.UnixMilli(), now())
}

// Agents returns all but the retired.
func (tx Tx) Agents(ctx context.Context) ([]Agent, error) {
	return all(ctx, tx, agentColumns, selectAgents+"WHERE state <> 'retired' ORDER BY pool, name, id")
}

// Agent returns one by its id.
func (tx Tx) Agent(ctx context.Context, id string) (Agent, error) {
	return one(ctx, tx, agentColumns, selectAgents+"WHERE id = $1", id)
}

// AgentWith returns the one that has a credential. The first use of a new one ends the old.
func (tx Tx) AgentWith(ctx context.Context, hash string) (Agent, error) {
	a, err := one(ctx, tx, agentColumns, selectAgents+"WHERE hash = $1 OR next_hash = $1", hash)
	if err != nil || a.Hash == hash {
		return a, err
	}
	if err := tx.do(ctx, "UPDATE agents SET hash = next_hash, expires = next_expires, next_hash = '' WHERE next_hash = $1", hash); err != nil {
		return a, err
	}
	return one(ctx, tx, agentColumns, selectAgents+"WHERE hash = $1", hash)
}

// OfferCredential gives an agent a second one, so that an answer that is lost does not lock it out.
func (tx Tx) OfferCredential(ctx context.Context, id, hash string, expires time.Time) error {
	return tx.change(ctx, "UPDATE agents SET next_hash = $2, next_expires = $3 WHERE id = $1", id, hash,
		expires.UnixMilli())
}

// Keys returns the keys that are trusted, of one pool or else of all.
func (tx Tx) Keys(ctx context.Context, pool string) ([]string, error) {
	return all(ctx, tx, only[string],
		"SELECT public_key FROM agents WHERE state <> 'revoked' AND (pool = $1 OR $1 = '') ORDER BY id", pool)
}

// Signer returns the one that has a key, even if it is revoked.
func (tx Tx) Signer(ctx context.Context, keyID string) (Agent, error) {
	return one(ctx, tx, agentColumns, selectAgents+"WHERE key_id = $1", keyID)
}

// TrustedAgent returns the one that has a key, unless it is revoked.
func (tx Tx) TrustedAgent(ctx context.Context, keyID string) (Agent, error) {
	return one(ctx, tx, agentColumns, selectAgents+"WHERE key_id = $1 AND state <> 'revoked'", keyID)
}

// SeeAgent notes that an agent is there, or with a reason that it is gone.
func (tx Tx) SeeAgent(ctx context.Context, id string, profile api.Profile, gone string) error {
	return tx.do(ctx, "UPDATE agents SET profile = $2, seen = $3, gone = $4 WHERE id = $1", id, document(&profile),
		now(), gone)
}

// MissAgent notes that an agent is gone, unless it has been seen since.
func (tx Tx) MissAgent(ctx context.Context, id string, since time.Time, why string) error {
	return tx.do(ctx, "UPDATE agents SET gone = $3 WHERE id = $1 AND seen <= $2 AND gone = ''", id, since.UnixMilli(),
		why)
}

// SetStanding fails for an agent that is revoked, or that is retired and to be taken back.
func (tx Tx) SetStanding(ctx context.Context, id string, standing Standing) error {
	tx.notify(AgentTopic(id))
	return tx.change(ctx, "UPDATE agents SET state = $2 WHERE id = $1 AND state <> 'revoked' AND (state <> 'retired' OR $2 = 'revoked')", id, standing)
}

// RetireAgents drops from the lists the ephemeral agents that vanished without a word.
func (tx Tx) RetireAgents(ctx context.Context, before time.Time) error {
	return tx.do(ctx, "UPDATE agents SET state = 'retired' WHERE ephemeral AND state IN ('active', 'draining') AND seen < $1", before.UnixMilli())
}

// ExpireAgents deletes the retired agents that were last seen before a time, and with them their keys.
func (tx Tx) ExpireAgents(ctx context.Context, before time.Time) error {
	return tx.do(ctx, "DELETE FROM agents WHERE state = 'retired' AND seen < $1", before.UnixMilli())
}
