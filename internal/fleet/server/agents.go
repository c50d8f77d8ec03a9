package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/system/version"
)

const maxCapabilities, maxSlots = 200, 1000

func checkProtocol(protocol int) error {
	if protocol == api.Protocol {
		return nil
	}
	older := "the server"
	if protocol < api.Protocol {
		older = "the agent"
	}
	return unable("the agent is incompatible: it speaks protocol %d, and the server, which is ingot %s, speaks %d; upgrade %s", protocol, version.Release(), api.Protocol, older)
}

func (s *Server) newIdentity(agent *record.Agent) api.Identity {
	identity := api.Identity{ID: agent.ID, Pool: agent.Pool, Issued: time.Now().UTC()}
	identity.Credential, agent.CredentialHash = newCredential(agentPrefix)
	identity.Expires = identity.Issued.Add(s.CredentialLife)
	agent.Expires = identity.Expires
	return identity
}

func (s *Server) register(ctx context.Context, b *bearer, r api.Registration) (identity api.Identity, err error) {
	if err := cmp.Or(checkProtocol(r.Protocol), checkName("an agent", r.Name)); err != nil {
		return identity, err
	}
	key, err := keys.Parse(r.Key)
	if err != nil || len(key) != 1 {
		return identity, invalid("an agent needs one public ECDSA P-256 key in PEM form")
	}
	agent := record.Agent{
		ID:        newID(),
		Name:      r.Name,
		Pool:      b.token.Pool,
		Ephemeral: r.Ephemeral,
		KeyID:     key[0].ID(),
		Key:       string(key[0].PEM()),
	}
	identity = s.newIdentity(&agent)
	return identity, s.audited(ctx, b, "register agent",
		fmt.Sprintf("%s (%s) in the pool %s, with the key %s", agent.Name, agent.ID, agent.Pool, key[0].Name),
		func(tx database.Tx) error {
			added, err := tx.Agents().Add(ctx, agent)
			if err == nil && !added {
				return refuse(connect.CodeAlreadyExists, "an agent has registered with this key before")
			}
			return err
		})
}

func (s *Server) rotate(ctx context.Context, b *bearer, _ api.None) (api.Identity, error) {
	identity := s.newIdentity(&b.agent)
	return identity, s.db.WriteDurably(ctx,
		func(tx database.Tx) error {
			return tx.Agents().OfferCredential(ctx, b.agent.ID, b.agent.CredentialHash, b.agent.Expires)
		})
}

// see notes that an agent is there, unless that is known well enough.
func (s *Server) see(ctx context.Context, agent *record.Agent, profile record.Profile) error {
	profile.Version, profile.Platform, profile.Paused = printable(profile.Version), printable(profile.Platform), printable(profile.Paused)
	if len(profile.Capabilities) > maxCapabilities || profile.Slots < 0 || profile.Slots > maxSlots ||
		slices.ContainsFunc(profile.Capabilities,
			func(capability string) bool { return checkName("", capability) != nil }) {
		return invalid("an agent has up to %d slots and %d capabilities, each a printable word", maxSlots,
			maxCapabilities)
	}
	if incompatible := checkProtocol(profile.Protocol); incompatible != nil {
		return cmp.Or(s.db.Agents().MarkSeen(ctx, agent.ID, profile,
			fmt.Sprintf("it is incompatible, as it speaks protocol %d", profile.Protocol)), incompatible)
	}
	if agent.OfflineReason == "" && time.Since(agent.Seen) < 5*time.Second && reflect.DeepEqual(profile, agent.Profile) {
		return nil
	}
	agent.Profile = profile
	err := s.db.Agents().MarkSeen(ctx, agent.ID, profile, "")
	agent.Seen = time.Now()
	return err
}

// bulletin returns the orders for an agent, but for a job.
func (s *Server) bulletin(ctx context.Context, agent *record.Agent) (orders api.PollResponse, err error) {
	orders.Drain = agent.Status == record.Draining
	if isOutdated(agent.Profile) {
		orders.Newer = version.Release()
	}
	if agent.Profile.Updates {
		orders.Release, err = s.db.Settings().Get(ctx, releaseSetting(agent.Profile.Platform))
		if errors.Is(err, database.ErrNotFound) {
			err = nil
		}
	}
	data, _ := json.Marshal(orders)
	orders.Digest = digest.FromBytes(data)
	return orders, err
}

func (s *Server) poll(ctx context.Context, b *bearer, profile api.Profile) (api.PollResponse, error) {
	agent := &b.agent
	told, stop := s.db.Subscribe(database.AgentTopic(agent.ID))
	defer stop()
	if err := s.see(ctx, agent, convert.ToRecordProfile(profile)); err != nil {
		return api.PollResponse{}, err
	}
	orders, err := s.bulletin(ctx, agent)
	if err != nil || orders.Digest != profile.SeenDigest {
		return orders, err
	}
	p := &poller{Agent: *agent, claimed: make(chan *claim, 1)}
	takes := !orders.Drain && profile.Paused == ""
	if takes {
		s.dispatcher.add(p)
		s.db.Wake(database.QueueTopic)
	}
	var got *claim
	// The agent must be back in time to rotate its credential.
	timer := time.NewTimer(min(api.Wait, time.Until(agent.Expires)/3))
	defer timer.Stop()
	select {
	case got = <-p.claimed:
		takes = false
	case <-told:
		orders.Cancel, err = s.db.Queue().ToCancel(ctx, agent.ID)
	case <-timer.C:
	case <-ctx.Done():
	}
	if takes {
		got = s.dispatcher.withdraw(p)
	}
	if got != nil && err == nil && ctx.Err() == nil {
		orders.Job, err = s.assignment(ctx, got)
	}
	err = cmp.Or(err, ctx.Err())
	if err != nil {
		s.dropPoll(ctx, agent, got)
	}
	return orders, err
}

// dropPoll is for an answer that will not reach its agent.
func (s *Server) dropPoll(ctx context.Context, agent *record.Agent, got *claim) {
	hungUp := ctx.Err() != nil && !errors.Is(context.Cause(ctx), errStopping)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if got != nil && s.takeBack(ctx, got.job, "") == nil && agent.Ephemeral {
		_ = s.db.Write(ctx, func(tx database.Tx) error { return tx.Agents().SetStatus(ctx, agent.ID, record.Active) })
	}
	if hungUp {
		_ = s.db.Agents().MarkOffline(ctx, agent.ID, agent.Seen, "its connection broke on "+stamp(time.Now()))
	}
}

func (s *Server) assignment(ctx context.Context, c *claim) (*api.Assignment, error) {
	task, sealed, err := s.task(ctx, c.job.ID)
	if err != nil {
		return nil, err
	}
	if err := s.limitAges(ctx, task); err != nil {
		return nil, err
	}
	assignment := &api.Assignment{ID: c.job.ID, Credential: c.credential, Lease: s.Lease, Task: *task}
	assignment.Secrets, err = s.safe.openAll(c.job.Project, sealed)
	if err != nil {
		return nil, err
	}
	return assignment, s.addIDTokens(ctx, assignment)
}

// leave takes an agent that was drained off the list of those to drain, so that it can be started again.
func (s *Server) leave(ctx context.Context, b *bearer, farewell api.LeaveRequest) error {
	standing := record.Active
	if b.agent.Ephemeral {
		standing = record.Retired
	}
	err := s.db.Write(ctx, func(tx database.Tx) error {
		return cmp.Or(tx.Agents().MarkSeen(ctx, b.agent.ID, b.agent.Profile,
			cmp.Or(printable(farewell.Reason), "it has stopped")), tx.Agents().SetStatus(ctx, b.agent.ID, standing))
	})
	return cmp.Or(err, s.takeAllBack(ctx, b.agent.ID, "has stopped"))
}

func (s *Server) setStanding(
	ctx context.Context,
	b *bearer,
	action, name string,
	standing record.AgentStatus,
) (agent record.Agent, err error) {
	agents, err := s.db.Agents().List(ctx)
	if err != nil {
		return agent, err
	}
	agents = slices.DeleteFunc(agents, func(a record.Agent) bool { return a.Status == record.Revoked })
	// One that is gone from the list still has a key to revoke.
	if retired, err := s.db.Agents().Get(ctx, printable(name)); err == nil &&
		standing == record.Revoked && retired.Status == record.Retired {
		agents = append(agents, retired)
	}
	agent, err = pick("agent", name, agents, func(a record.Agent) (string, string) { return a.ID, a.Name })
	if err != nil {
		return agent, err
	}
	return agent, s.audited(ctx, b, action, fmt.Sprintf("%s (%s)", agent.Name, agent.ID), func(tx database.Tx) error {
		if err := tx.Agents().SetStatus(ctx, agent.ID, standing); err != nil || standing != record.Revoked {
			return err
		}
		// Other agents may have built on its steps and cache mounts, which no signature traces. Its jobs must not add any afterwards.
		return cmp.Or(tx.JobLeases().VoidCredentials(ctx, agent.ID), tx.Cache().Clear(ctx))
	})
}

func (s *Server) retireAgent(ctx context.Context, b *bearer, named api.NameRef) error {
	agent, err := s.setStanding(ctx, b, "retire agent", named.Name, record.Retired)
	if err != nil {
		return err
	}
	return s.takeAllBack(ctx, agent.ID, "was retired")
}

func (s *Server) drainAgent(ctx context.Context, b *bearer, named api.NameRef) error {
	_, err := s.setStanding(ctx, b, "drain agent", named.Name, record.Draining)
	return err
}

func (s *Server) revokeAgent(ctx context.Context, b *bearer, named api.NameRef) error {
	agent, err := s.setStanding(ctx, b, "revoke agent", named.Name, record.Revoked)
	if err != nil {
		return err
	}
	return s.takeAllBack(ctx, agent.ID, "was revoked")
}

// task returns a job's task, and its sealed secrets.
func (s *Server) task(ctx context.Context, jobID string) (*api.Task, []byte, error) {
	stored, sealed, err := s.db.Queue().Task(ctx, jobID)
	return new(convert.ToAPITask(stored)), sealed, err
}
