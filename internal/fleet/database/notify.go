package database

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const channel = "ingot"

// Topic is something that a transaction can change. A notification may be lost, so whoever waits also looks now and then.
type Topic string

// Topics of the whole server.
const (
	QueueTopic Topic = "queue"
	RunsTopic  Topic = "runs"
)

// EventsTopic is that of a run's events.
func EventsTopic(run string) Topic { return Topic("events " + run) }

// JobsTopic is that of the ends of a run's jobs, and of its cancelling.
func JobsTopic(run string) Topic { return Topic("jobs " + run) }

// AgentTopic is that of what an agent has to be told.
func AgentTopic(id string) Topic { return Topic("agent " + id) }

func (tx Tx) notify(topic Topic) { tx.topics[topic] = true }

// announce has PostgreSQL tell the other replicas, if the transaction commits.
func (tx Tx) announce(ctx context.Context) error {
	var messages []string
	for topic := range tx.topics {
		messages = append(messages, tx.db.hub.name()+" "+string(topic))
	}
	if len(messages) == 0 {
		return nil
	}
	return tx.do(ctx, "SELECT pg_notify($1, message) FROM unnest($2::text[]) AS message", channel, messages)
}

type hub struct {
	mu        sync.Mutex
	id        string
	listeners map[Topic]map[chan struct{}]bool
}

func (h *hub) name() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.id == "" {
		h.id = rand.Text()
	}
	return h.id
}

func (h *hub) wake(topic Topic) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for listener := range h.listeners[topic] {
		select {
		case listener <- struct{}{}:
		default:
		}
	}
}

func (h *hub) wakeAll(topics map[Topic]bool) {
	for topic := range topics {
		h.wake(topic)
	}
}

// Wake tells this replica's own subscribers.
func (db *DB) Wake(topic Topic) { db.hub.wake(topic) }

// Subscribe returns a channel that is ready whenever the topic has changed since it was last read.
func (db *DB) Subscribe(topic Topic) (changed <-chan struct{}, stop func()) {
	h := &db.hub
	listener := make(chan struct{}, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listeners == nil {
		h.listeners = map[Topic]map[chan struct{}]bool{}
	}
	if h.listeners[topic] == nil {
		h.listeners[topic] = map[chan struct{}]bool{}
	}
	h.listeners[topic][listener] = true
	return listener, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.listeners[topic], listener)
		if len(h.listeners[topic]) == 0 {
			delete(h.listeners, topic)
		}
	}
}

// Listen passes on the notifications of other replicas, until the context ends.
func (db *DB) Listen(ctx context.Context) {
	for db.postgres != nil && ctx.Err() == nil {
		if conn, err := pgx.ConnectConfig(ctx, db.postgres); err == nil {
			for _, err = conn.Exec(ctx, "LISTEN "+channel); err == nil; {
				notification, waitErr := conn.WaitForNotification(ctx)
				err = waitErr
				if err == nil {
					if sender, topic, _ := strings.Cut(notification.Payload, " "); sender != db.hub.name() {
						db.hub.wake(Topic(topic))
					}
				}
			}
			_ = conn.Close(ctx)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
