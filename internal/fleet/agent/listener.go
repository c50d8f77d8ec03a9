package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"connectrpc.com/connect"
	"github.com/cenkalti/backoff/v5"
	"github.com/dustin/go-humanize"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/system"
	"github.com/ingot-ci/ingot/internal/system/version"
)

const (
	// checkInterval is how often the listener checks whether it should pause or resume.
	checkInterval = 2 * time.Second
	// The pause after a breakdown (a job that failed through a fault of this machine) doubles with each further
	// breakdown in a row, between these bounds.
	firstBreakdownPause   = time.Second
	longestBreakdownPause = 256 * time.Second
	// An agent that exits waits only briefly for the server to acknowledge that it is leaving.
	leaveTimeout  = 3 * time.Second
	leaveRetryFor = time.Second
)

// listener is the state of one call of Run. Only the goroutine of that call changes it.
type listener struct {
	Options
	// dir is the agent's own folder in the home.
	dir      string
	log      *slog.Logger
	client   *api.Client
	identity identity
	// profile is what the next poll says about the agent.
	profile api.Profile

	// workers holds the running workers, by the ID of their assignment.
	workers map[string]*workerProcess
	exits   chan workerExit

	// A breakdown is a job that has failed by the fault of this machine. After one, the agent takes no job until
	// pausedUntil.
	pausedUntil     time.Time
	breakdownPauses *backoff.ExponentialBackOff

	// stopReason says why the agent will exit once its running jobs have ended. It is empty while the agent keeps
	// working.
	stopReason    string
	update        update
	lastUpdateTry time.Time
}

func newListener(options Options) (*listener, error) {
	client, err := api.NewClient(options.Servers, options.Authority, "")
	if err != nil {
		return nil, err
	}
	return &listener{
		Options: options,
		dir:     filepath.Join(options.Home.Agents(), options.Name),
		client:  client,
		workers: map[string]*workerProcess{},
		exits:   make(chan workerExit),
		breakdownPauses: &backoff.ExponentialBackOff{
			InitialInterval: firstBreakdownPause,
			Multiplier:      2,
			MaxInterval:     longestBreakdownPause,
		},
	}, nil
}

// jobFolders returns the folder that holds the folder of each host job.
func (l *listener) jobFolders() string { return filepath.Join(l.dir, "jobs") }

// agentClient returns a client with the agent's credential.
func (l *listener) agentClient() *api.Client { return l.client.As(l.identity.Credential) }

// pauseAfterBreakdown keeps an agent that fails each job at once from emptying the queue.
func (l *listener) pauseAfterBreakdown() {
	l.pausedUntil = time.Now().Add(l.breakdownPauses.NextBackOff())
}

// pauseReason says why the agent takes no job, or is empty.
func (l *listener) pauseReason() string {
	if l.stopReason != "" {
		return "it is draining"
	}
	// A full disk is reported in preference to a breakdown, as it may be the breakdown's cause.
	free, err := system.FreeSpace(l.Home.Dir)
	if err == nil && free < l.MinFree {
		return fmt.Sprintf("its disk has less than %s free", humanize.Bytes(uint64(l.MinFree)))
	}
	if time.Now().Before(l.pausedUntil) {
		return "it has just broken down, and rests; its log says why"
	}
	return ""
}

// isDrained reports whether the agent is to stop, and has no job left.
func (l *listener) isDrained() bool { return l.stopReason != "" && len(l.workers) == 0 }

// listen is the listener's main loop. It keeps one poll open even when all slots are busy, so that it hears which jobs
// are to stop.
func (l *listener) listen(ctx context.Context) error {
	// The end of the context only starts the draining. Polling continues until the running jobs have ended.
	pollCtx := context.WithoutCancel(ctx)
	interrupted := ctx.Done()
	tick := time.NewTicker(checkInterval)
	defer tick.Stop()

	// results is nil while no poll is open. A poll that is cancelled still delivers its result, which may have a job.
	var results <-chan pollResult
	cancelPoll := func() {}
	hasFreedMemory := false

	for !l.isDrained() || results != nil {
		// The server learns of a change from the next poll, so the open one has to end.
		paused := l.pauseReason()
		if paused != l.profile.Paused {
			l.log.Info(cmp.Or(paused, "it takes jobs again"))
			l.profile.Paused = paused
			cancelPoll()
		}
		if l.isDrained() {
			cancelPoll()
		} else if results == nil {
			results, cancelPoll = l.startPoll(pollCtx)
		}

		select {
		case <-interrupted:
			interrupted = nil
			l.stopReason = cmp.Or(l.stopReason, "it was stopped")
		case exit := <-l.exits:
			l.noteExit(exit)
			hasFreedMemory = false
		case <-tick.C:
			if len(l.workers) == 0 && !hasFreedMemory {
				system.ReleaseMemory()
				hasFreedMemory = true
			}
		case result := <-results:
			cancelPoll()
			results = nil
			if err := l.handlePoll(ctx, result); err != nil {
				l.abandonJobs()
				return err
			}
		}
	}
	return l.leave(pollCtx)
}

func (l *listener) noteExit(exit workerExit) {
	delete(l.workers, exit.key)
	if exit.brokeDown {
		l.pauseAfterBreakdown()
	} else {
		l.breakdownPauses.Reset()
	}
}

// pollResult is the server's answer to a poll, or else the error that has ended the poll.
type pollResult struct {
	response api.PollResponse
	err      error
}

// startPoll polls in the background. The channel gets one result, even if the poll is cancelled.
func (l *listener) startPoll(ctx context.Context) (<-chan pollResult, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	results := make(chan pollResult, 1)
	client := l.agentClient()
	profile := l.profile

	go func() {
		response, err := pollUntilAnswered(ctx, client, profile, l.log)
		results <- pollResult{response, err}
	}()
	return results, cancel
}

// pollUntilAnswered keeps trying for as long as the server is unreachable. It fails with context.Canceled if it is
// cancelled.
func pollUntilAnswered(
	ctx context.Context, client *api.Client, profile api.Profile, log *slog.Logger,
) (api.PollResponse, error) {
	var response api.PollResponse
	wasOffline := false
	err := api.Retry(ctx, forever, func() (err error) {
		response, err = api.Poll.Call(ctx, client, profile)
		if api.IsTransient(err) && ctx.Err() == nil && !wasOffline {
			log.Warn("it is offline, and keeps trying", "error", client.Explain(err))
			wasOffline = true
			// With an empty SeenDigest, a server that has come back answers at once instead of holding the long poll
			// open.
			profile.SeenDigest = ""
		}
		return err
	})

	if err != nil && ctx.Err() != nil {
		return response, context.Canceled
	}
	if err == nil && wasOffline {
		log.Info("it is online again", "server", client.Server())
	}
	return response, err
}

// handlePoll acts on the result of a poll. It returns an error if the agent cannot go on.
func (l *listener) handlePoll(ctx context.Context, result pollResult) error {
	if result.err != nil {
		return l.handlePollError(ctx, result.err)
	}

	response := result.response
	if response.Job != nil {
		l.startWorker(response.Job)
		if l.Ephemeral {
			l.stopReason = "it has had its one job"
		}
	}
	for _, id := range response.Cancel {
		if worker, found := l.workers[id]; found {
			worker.cancelJob()
		}
	}

	if response.Digest != l.profile.SeenDigest {
		l.handleNotices(response)
	}
	if len(response.Release) > 0 && l.stopReason == "" && time.Since(l.lastUpdateTry) > updateRetryPause {
		l.tryUpdate(ctx, response.Release)
	}
	l.rotateIfDue(ctx)
	return nil
}

func (l *listener) handlePollError(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case connect.CodeOf(err) == connect.CodeUnauthenticated && !l.Ephemeral:
		l.log.Warn("it has to register again", "error", l.client.Explain(err))
		return l.register(ctx)
	case connect.CodeOf(err) == connect.CodePermissionDenied:
		return fault.Mistake(l.client.Explain(err),
			"to have this machine join as a new agent, delete "+l.dir+", and give it a token")
	default:
		return l.client.Explain(err)
	}
}

// handleNotices acts on the fields that the response's digest covers, once they have changed.
func (l *listener) handleNotices(response api.PollResponse) {
	isFirstAnswer := l.profile.SeenDigest == ""
	if isFirstAnswer {
		l.log.Info("it is online",
			"name", l.Name, "pool", l.identity.Pool, "slots", l.Slots, "capabilities", l.profile.Capabilities)
	}
	l.profile.SeenDigest = response.Digest

	if response.Newer != "" {
		l.log.Warn("it is outdated", "version", version.Release(), "server", response.Newer)
	}
	if response.Drain {
		l.stopReason = cmp.Or(l.stopReason, "an admin has drained it")
	}
	// The server may be offering a different release, so reset the pause between attempts to update.
	l.lastUpdateTry = time.Time{}
}

// leave tells the server why the agent ends, and installs the update if there is one.
func (l *listener) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	_, _ = api.Leave.CallWithRetry(ctx, l.agentClient(), leaveRetryFor, api.LeaveRequest{Reason: l.stopReason})
	l.log.Info("it is offline, as " + l.stopReason)

	if l.update.file == "" {
		return nil
	}
	if err := l.update.install(); err != nil {
		return err
	}
	return ErrUpdated
}
