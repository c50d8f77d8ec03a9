// Package queue hands the jobs in the queue to agents, and takes in what the agents report.
//
// A run's coordinator puts a job into the queue. Each replica's Dispatcher leases waiting jobs to the agents that
// are polling that replica. The agent's worker then renews the lease and reports through Jobs, with a credential
// that lasts as long as the lease. Leases decides what becomes of a job whose lease ends without an outcome.
package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// Agents registers agents, and lets an admin drain, retire and revoke them.
type Agents struct {
	db     *database.DB
	audit  *auth.AuditLog
	pools  *Pools
	fleet  *Fleet
	leases *Leases
	// credentialLife is how long an agent may be offline before it has to register again.
	credentialLife time.Duration
}

// NewAgents returns the agents of a database.
func NewAgents(
	db *database.DB, audit *auth.AuditLog, pools *Pools, fleet *Fleet, leases *Leases, credentialLife time.Duration,
) *Agents {
	return &Agents{db: db, audit: audit, pools: pools, fleet: fleet, leases: leases, credentialLife: credentialLife}
}

// checkProtocol refuses an agent that speaks another version of the protocol, and says which side to upgrade.
func checkProtocol(protocol int) error {
	if protocol == api.Protocol {
		return nil
	}
	older := "the server"
	if protocol < api.Protocol {
		older = "the agent"
	}
	return refusal.Unable(
		"the agent is incompatible: it speaks protocol %d, and the server, which is ingot %s, speaks %d; upgrade %s",
		protocol, version.Release(), api.Protocol, older)
}

// newIdentity returns a new credential for an agent, and the hash that the database stores of it.
func (a *Agents) newIdentity(agent record.Agent) (identity api.Identity, hash string) {
	credential, hash := auth.NewCredential(auth.AgentPrefix)
	issued := time.Now().UTC()
	return api.Identity{
		ID:         agent.ID,
		Pool:       agent.Pool,
		Credential: credential,
		Issued:     issued,
		Expires:    issued.Add(a.credentialLife),
	}, hash
}

// Register adds an agent to the pool of the caller's token, and returns the agent's own credential.
func (a *Agents) Register(ctx context.Context, caller *auth.Caller, request api.Registration) (api.Identity, error) {
	if err := checkProtocol(request.Protocol); err != nil {
		return api.Identity{}, err
	}
	if err := text.CheckName("an agent", request.Name); err != nil {
		return api.Identity{}, err
	}
	parsed, err := keys.Parse(request.Key)
	if err != nil || len(parsed) != 1 {
		return api.Identity{}, refusal.Invalid("an agent needs one public ECDSA P-256 key in PEM form")
	}
	key := parsed[0]

	agent := record.Agent{
		ID:        text.RandomID(),
		Name:      request.Name,
		Pool:      caller.Pool(),
		Ephemeral: request.Ephemeral,
		KeyID:     key.ID(),
		Key:       string(key.PEM()),
	}
	identity, hash := a.newIdentity(agent)
	agent.CredentialHash = hash
	agent.Expires = identity.Expires

	target := fmt.Sprintf("%s (%s) in the pool %s, with the key %s", agent.Name, agent.ID, agent.Pool, key.Name)
	err = a.audit.Write(ctx, caller, "register agent", target, func(tx database.Tx) error {
		added, err := tx.Agents().Add(ctx, agent)
		if err != nil {
			return err
		}
		if !added {
			return refusal.New(connect.CodeAlreadyExists, "an agent has registered with this key before")
		}
		return nil
	})
	return identity, err
}

// Rotate gives the calling agent a new credential. The old one stays valid until the new one is first used.
func (a *Agents) Rotate(ctx context.Context, caller *auth.Caller, _ api.None) (api.Identity, error) {
	identity, hash := a.newIdentity(caller.Agent)
	err := a.db.WriteDurably(ctx, func(tx database.Tx) error {
		return tx.Agents().OfferCredential(ctx, identity.ID, hash, identity.Expires)
	})
	return identity, err
}

// Leave notes that the calling agent has stopped, and takes its jobs back. An agent that was draining becomes active,
// so that it can be started again. An ephemeral agent is retired.
func (a *Agents) Leave(ctx context.Context, caller *auth.Caller, request api.LeaveRequest) error {
	agent := caller.Agent
	status := record.Active
	if agent.Ephemeral {
		status = record.Retired
	}
	reason := cmp.Or(text.Printable(request.Reason), "it has stopped")
	writeErr := a.db.Write(ctx, func(tx database.Tx) error {
		if err := tx.Agents().MarkSeen(ctx, agent.ID, agent.Profile, reason); err != nil {
			return err
		}
		return tx.Agents().SetStatus(ctx, agent.ID, status)
	})

	// The agent is gone whether or not that could be noted, so its jobs must not wait for their leases to run out.
	takeErr := a.leases.takeBackFrom(ctx, agent.ID, "has stopped")
	return cmp.Or(writeErr, takeErr)
}

// List returns the agents of the pools that serve the caller's projects.
func (a *Agents) List(ctx context.Context, caller *auth.Caller, _ api.None) ([]api.AgentState, error) {
	pools, err := a.pools.List(ctx, caller, api.None{})
	if err != nil {
		return nil, err
	}
	snapshot, err := a.fleet.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(snapshot.Agents, func(agent api.AgentState) bool {
		return !slices.ContainsFunc(pools, func(pool api.Pool) bool { return pool.Name == agent.Pool })
	}), nil
}

// Drain lets an agent finish its jobs, and gives it no more.
func (a *Agents) Drain(ctx context.Context, caller *auth.Caller, named api.NameRef) error {
	_, err := a.SetStatus(ctx, caller, "drain agent", named.Name, record.Draining)
	return err
}

// Retire shuts an agent out and takes its jobs back. What the agent has signed is still trusted.
func (a *Agents) Retire(ctx context.Context, caller *auth.Caller, named api.NameRef) error {
	id, err := a.SetStatus(ctx, caller, "retire agent", named.Name, record.Retired)
	if err != nil {
		return err
	}
	return a.leases.takeBackFrom(ctx, id, "was retired")
}

// Revoke shuts an agent out and takes its jobs back. Nothing that the agent has signed is trusted any more.
func (a *Agents) Revoke(ctx context.Context, caller *auth.Caller, named api.NameRef) error {
	id, err := a.SetStatus(ctx, caller, "revoke agent", named.Name, record.Revoked)
	if err != nil {
		return err
	}
	return a.leases.takeBackFrom(ctx, id, "was revoked")
}

// SetStatus changes what the agent with the given ID or name may do, and returns the agent's ID. It leaves the
// agent's jobs leased. action names the change in the audit log.
func (a *Agents) SetStatus(
	ctx context.Context, caller *auth.Caller, action, idOrName string, status record.AgentStatus,
) (string, error) {
	agent, err := a.find(ctx, idOrName, status == record.Revoked)
	if err != nil {
		return "", err
	}
	target := fmt.Sprintf("%s (%s)", agent.Name, agent.ID)
	err = a.audit.Write(ctx, caller, action, target, func(tx database.Tx) error {
		if err := tx.Agents().SetStatus(ctx, agent.ID, status); err != nil {
			return err
		}
		if status != record.Revoked {
			return nil
		}
		// Other agents may have built on this agent's steps and cache mounts, which no signature traces, so the whole
		// cache is cleared. The agent's jobs lose their credentials first, so that they add nothing afterwards.
		if err := tx.JobLeases().VoidCredentials(ctx, agent.ID); err != nil {
			return err
		}
		return tx.Cache().Clear(ctx)
	})
	return agent.ID, err
}

// find returns an agent that has not been revoked. With orRetired, it also finds a retired agent by its ID, as such
// an agent is gone from the list but still has a key to revoke.
func (a *Agents) find(ctx context.Context, idOrName string, orRetired bool) (record.Agent, error) {
	agents, err := a.db.Agents().List(ctx)
	if err != nil {
		return record.Agent{}, err
	}
	agents = slices.DeleteFunc(agents, func(agent record.Agent) bool { return agent.Status == record.Revoked })
	if orRetired {
		agent, err := a.db.Agents().Get(ctx, text.Printable(idOrName))
		if err == nil && agent.Status == record.Retired {
			agents = append(agents, agent)
		}
	}
	return text.FindByIDOrName("agent", idOrName, agents, func(agent record.Agent) (id, name string) {
		return agent.ID, agent.Name
	})
}
