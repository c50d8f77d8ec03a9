package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/source/gitmirror"
)

// Webhooks, polls and schedules only store a trigger. Its ID is the nonce of its run, so none starts two.

const (
	// maxHook is what GitHub sends at most.
	maxHook         = 25 << 20
	maxOpenTriggers = 1000
	// triggerLife is how long a repository may be unreadable before its triggers are dropped.
	triggerLife = 24 * time.Hour
	// briefAttempts is for a commit that the forge has announced before it serves it, and for a submodule's host that is away.
	briefAttempts = 4
)

func (s *Server) receiveHook(w http.ResponseWriter, r *http.Request, _ *bearer) error {
	ctx := r.Context()
	repository, err := s.db.Repositories().ByHook(ctx, printable(r.PathValue("id")))
	if err != nil {
		return lacks(err, "no repository has this webhook")
	}
	c, err := s.open(repository)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxHook))
	if err != nil {
		return refuse(connect.CodeResourceExhausted, "a delivery may have %d MiB, and this has more, or breaks off",
			maxHook>>20)
	}
	event, err := forge.ParseHook(forge.Kind(c.Forge), r.Header, body, c.hookSecret)
	if errors.Is(err, forge.ErrSignature) {
		return connect.NewError(connect.CodeUnauthenticated, err)
	} else if err != nil {
		return connect.NewError(connect.CodeInvalidArgument, err)
	}
	answer := "this event starts nothing"
	if event != nil && c.Poll == 0 {
		// A forge does not send a delivery twice, so this must not wait for the next look at the disk.
		s.space.tendReserve()
		err = s.db.WriteDurably(ctx, func(tx database.Tx) error {
			if open, err := tx.Triggers().CountOpen(ctx, c.Project, ""); err != nil || open >= maxOpenTriggers {
				return cmp.Or(err,
					refuse(connect.CodeResourceExhausted, "%d events of this repository are still to be handled", open))
			}
			added, err := tx.Triggers().Add(ctx, c.Project, deliveryID(c, r.Header, body), record.Cause{Event: *event})
			answer = "accepted"
			if !added {
				answer = "this event has been delivered before"
			}
			return err
		})
	}
	if err == nil {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = fmt.Fprintln(w, answer)
	}
	return err
}

// deliveryID goes by the body, as a delivery's own id is not signed, and Gitea gives a redelivery
// a new one. Only at GitLab may two events have the same body, and there a redelivery keeps its key.
func deliveryID(c *connection, header http.Header, body []byte) string {
	if forge.Kind(c.Forge) == forge.GitLab {
		body = append(body, header.Get("Idempotency-Key")...)
	}
	return "hook " + digest.FromBytes(body).Encoded()
}

func (s *Server) pollRepositories(ctx context.Context) {
	errands[string]{
		what:  "poll a repository",
		topic: database.TriggersTopic,
		take:  s.db.Repositories().TakePolls,
		do:    s.pollRepository,
		put:   s.db.Repositories().PollAfter,
	}.run(ctx, s)
}

func (s *Server) pollRepository(ctx context.Context, project *string) (pause time.Duration, err error) {
	c, err := s.connection(ctx, *project)
	if err != nil {
		return defaultPoll, err
	}
	refs, err := c.mirror.Refs(ctx)
	s.noteTrouble(ctx, c, readTrouble, err)
	if err != nil {
		return c.Poll, nil
	}
	refs.Commits = seenOf(refs).Commits
	return c.Poll, s.db.Write(ctx, func(tx database.Tx) error {
		last, err := tx.Repositories().LockRefs(ctx, c.Project)
		if err != nil || last.Commits != nil && maps.Equal(last.Commits, refs.Commits) {
			return err
		} else if last.Commits == nil {
			return tx.Repositories().PutRefs(ctx, c.Project, seenOf(refs))
		}
		all := slices.AppendSeq(slices.Collect(maps.Keys(last.Commits)), maps.Keys(refs.Commits))
		for _, ref := range slices.Compact(slices.Sorted(slices.Values(all))) {
			if event := (forge.Event{Ref: ref, Before: last.Commits[ref], Commit: refs.Commits[ref]}); event.Before != event.Commit && err == nil {
				event.Gone = event.Commit == ""
				_, err = tx.Triggers().Add(ctx, c.Project, "poll "+newID(), record.Cause{Event: event})
			}
		}
		return cmp.Or(err, tx.Repositories().PutRefs(ctx, c.Project, seenOf(refs)))
	})
}

func seenOf(refs gitmirror.Refs) record.RefSnapshot {
	seen := record.RefSnapshot{Commits: maps.Collect(maps.All(refs.Commits))}
	// JSON would change such a name, which would then be new at each poll.
	maps.DeleteFunc(seen.Commits, func(ref, _ string) bool { return !utf8.ValidString(ref) })
	return seen
}

func (s *Server) handleTriggers(ctx context.Context) {
	errands[record.Trigger]{
		what:  "start a run",
		topic: database.TriggersTopic,
		take:  s.takeTriggers,
		do:    s.tryTrigger,
		put:   s.db.Triggers().Postpone,
	}.run(ctx, s)
}

// takeTriggers leaves them waiting while a disk is full, for however long, or to a replica that has room.
func (s *Server) takeTriggers(ctx context.Context, lease time.Duration) ([]record.Trigger, error) {
	if s.space.measure() != "" {
		return nil, nil
	}
	return s.db.Triggers().Take(ctx, lease)
}

func (s *Server) handleTrigger(ctx context.Context, t *record.Trigger) (pause time.Duration, err error) {
	c, err := s.connection(ctx, t.Project)
	if err != nil {
		return time.Second, err
	}
	l := &launch{
		Server:     s,
		connection: c,
		cause:      t.Cause,
		nonce:      t.ID,
		by:         senderOf(t.Cause),
		lastTry:    t.Attempts >= briefAttempts,
	}
	l.isFatal = t.Crashes >= maxStrikes
	l.lastTry = l.lastTry || l.isFatal
	_, err = l.start(ctx)
	isGone := errors.Is(err, gitmirror.ErrGone)
	// A stranger's commit that cannot be fetched from a repository that answers must not hold up the others.
	if err != nil && l.lastTry && l.mirror.FromFork && l.Run.ID == "" && !isOutOfSpace(err) {
		_, unreadable := l.mirror.Refs(ctx)
		isGone = unreadable == nil
	}
	if isGone && l.lastTry {
		s.Log.Warn("a commit cannot be fetched, and so does not run", "project", t.Project, "ref", t.Ref, "commit",
			t.Commit, "error", err)
		err = nil
	} else if !isGone && ctx.Err() == nil {
		s.noteTrouble(ctx, c, "cannot start a run: ", err)
	}
	if err != nil && (time.Since(t.Received) < triggerLife || !l.lastTry) {
		pause = retryAfter(err, t.Attempts, time.Minute)
		s.space.note(err, pause)
		return pause, nil
	}
	return 0, errors.Join(err, s.db.Write(ctx, func(tx database.Tx) error { return tx.Triggers().Close(ctx, *t) }))
}

func senderOf(cause record.Cause) string {
	if cause.Schedule != "" {
		return printable("the schedule " + cause.Schedule)
	}
	return cmp.Or(printable(cause.Sender), "a push")
}
