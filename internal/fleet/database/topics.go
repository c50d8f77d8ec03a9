package database

import (
	"context"

	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

// Topic names something that a transaction can change. A notification may be lost, so a subscriber must also look for
// changes now and then.
type Topic = sqldb.Topic

// The topics of the whole server.
const (
	// QueueTopic changes when a job may have become ready for an agent.
	QueueTopic Topic = "queue"
	// RunsTopic changes when a run needs a coordinator.
	RunsTopic Topic = "runs"
	// TriggersTopic changes when a trigger may be ready to be handled.
	TriggersTopic Topic = "triggers"
	// StatusesTopic changes when there is a commit status to send.
	StatusesTopic Topic = "statuses"
)

// EventsTopic changes when a run has new events, or the run or one of its deployments has a new status.
func EventsTopic(run string) Topic { return Topic("events " + run) }

// JobsTopic changes when a job of a run gets its outcome, or the run is cancelled.
func JobsTopic(run string) Topic { return Topic("jobs " + run) }

// DecisionsTopic changes when a deployment of a run does.
func DecisionsTopic(run string) Topic { return Topic("decisions " + run) }

// AgentTopic changes when an agent has to be told something.
func AgentTopic(id string) Topic { return Topic("agent " + id) }

// Subscribe returns a channel that is ready whenever the topic has changed since the channel was last read.
func (db *DB) Subscribe(topic Topic) (changed <-chan struct{}, stop func()) {
	return db.conn.Subscribe(topic)
}

// Wake wakes the topic's subscribers on this replica alone.
func (db *DB) Wake(topic Topic) { db.conn.Wake(topic) }

// Listen passes the notifications of other replicas on to this replica's subscribers, until the context ends.
func (db *DB) Listen(ctx context.Context) { db.conn.Listen(ctx) }
