// Package agent runs a server's jobs on this machine. A listener polls for
// them, and hands each to a worker, which is a process of its own.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"time"

	"connectrpc.com/connect"
	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/system"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// Options configures an agent.
type Options struct {
	Home   home.Home
	Config home.Config
	// Host executes the jobs that run in containers.
	Host home.Host
	// Servers and Authority are as api.NewClient takes them.
	Servers, Authority string
	// Token is called only when the agent has to register.
	Token func(context.Context) (string, error)

	// Name tells apart the agents of one home, and is that of a folder.
	Name                     string
	Capabilities             []string
	Slots                    int
	Ephemeral, AllowHostJobs bool
	// MinFree is the free space on the home's disk below which it takes no job.
	MinFree int64
	// UpdateKeys holds the keys whose releases it updates itself to.
	UpdateKeys []keys.Public
	Console    slog.Handler
}

// ErrUpdated is the error with which an agent ends once it has replaced its program.
var ErrUpdated = errors.New("the agent has updated itself, and has to be started again")

// listener is the state of one call of Run.
type listener struct {
	Options
	dir      string
	log      *slog.Logger
	client   *api.Client
	identity identity
	profile  api.Profile

	workers map[string]*workerProcess
	exited  chan exit
	// resting is the time until which it takes no job, and breakdowns counts those in a row.
	resting    time.Time
	breakdowns int
	// stopping says why the agent ends once its jobs have, or is empty.
	stopping    string
	update      update
	triedUpdate time.Time
}

// Run takes jobs until it is drained, which the end of the context does too. It then lets them finish.
func Run(ctx context.Context, options Options) (err error) {
	l := &listener{
		Options: options,
		dir:     filepath.Join(options.Home.Agents(), options.Name),
		workers: map[string]*workerProcess{},
		exited:  make(chan exit),
	}
	l.client, err = api.NewClient(l.Servers, l.Authority, "")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return fault.WithFix(err, "set INGOT_HOME to a folder that you can write")
	}
	alone := flock.New(filepath.Join(l.dir, "lock"))
	if taken, err := alone.TryLock(); err != nil || !taken {
		return cmp.Or(err,
			fault.Mistake(fmt.Errorf("an agent called %s is running here", l.Name), "give this one another --name"))
	}
	defer alone.Close()
	if _, absent := os.Stat(l.identityFile()); l.Ephemeral && absent == nil {
		return fault.Mistake(fmt.Errorf("%s is the name of an agent here that is not ephemeral", l.Name),
			"give this one another --name")
	} else if l.Ephemeral {
		defer func() { _ = proctree.RemoveAll(l.dir) }()
	}
	diary := &lumberjack.Logger{Filename: filepath.Join(l.dir, "agent.log"), MaxSize: 10, MaxBackups: 5}
	defer func() { _ = diary.Close() }()
	l.log = slog.New(slog.NewMultiHandler(l.Console, slog.NewJSONHandler(diary, nil)))
	// A power cut leaves these behind.
	_ = proctree.RemoveAll(l.jobFolders())

	l.profile = api.Profile{
		Protocol: api.Protocol,
		Version:  version.Release(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Slots:    l.Slots,
		Updates:  len(l.UpdateKeys) > 0,
	}
	l.profile.Capabilities, err = l.detect(ctx)
	if err == nil {
		err = l.join(ctx)
	}
	if err == nil {
		err = l.listen(ctx)
	}
	if err != nil && !errors.Is(err, ErrUpdated) {
		slog.New(slog.NewJSONHandler(diary, nil)).Error("the agent has failed", "error", err)
	}
	return err
}

func (l *listener) jobFolders() string { return filepath.Join(l.dir, "jobs") }

// rest keeps an agent that fails each job at once from emptying the queue.
func (l *listener) rest() {
	l.resting = time.Now().Add(time.Second << min(l.breakdowns, 8))
	l.breakdowns = l.breakdowns + 1
}

// pauseReason says why the agent takes no job, or is empty.
func (l *listener) pauseReason() string {
	if l.stopping != "" {
		return "it is draining"
	}
	// This comes first, as a full disk is also why it may have broken down.
	if free, err := system.FreeSpace(l.Home.Dir); err == nil && free < l.MinFree {
		return fmt.Sprintf("its disk has less than %s free", humanize.Bytes(uint64(l.MinFree)))
	}
	if time.Now().Before(l.resting) {
		return "it has just broken down, and rests; its log says why"
	}
	return ""
}

type answer struct {
	api.PollResponse
	err error
}

// listen keeps one poll open, also when all slots are busy, so that it hears what is to stop.
func (l *listener) listen(ctx context.Context) error {
	life := context.WithoutCancel(ctx)
	signalled := ctx.Done()
	tick := time.NewTicker(2 * time.Second)
	defer tick.Stop()
	var answers chan answer
	hangUp := func() {}
	tidy := false
	for l.stopping == "" || len(l.workers) > 0 || answers != nil {
		if paused := l.pauseReason(); paused != l.profile.Paused {
			l.log.Info(cmp.Or(paused, "it takes jobs again"))
			l.profile.Paused = paused
			hangUp()
		}
		if l.stopping != "" && len(l.workers) == 0 {
			hangUp()
		} else if answers == nil {
			answers, hangUp = l.poll(life)
		}
		select {
		case <-signalled:
			signalled = nil
			l.stopping = cmp.Or(l.stopping, "it was stopped")
		case ended := <-l.exited:
			delete(l.workers, ended.worker)
			tidy = false
			if ended.broken {
				l.rest()
			} else {
				l.breakdowns = 0
			}
		case <-tick.C:
			if len(l.workers) == 0 && !tidy {
				debug.FreeOSMemory()
				tidy = true
			}
		case a := <-answers:
			hangUp()
			answers = nil
			if err := l.obey(ctx, a); err != nil {
				l.dismissWorkers()
				return err
			}
		}
	}
	return l.leave(life)
}

func (l *listener) poll(life context.Context) (chan answer, context.CancelFunc) {
	ctx, hangUp := context.WithCancel(life)
	answers := make(chan answer, 1)
	profile := l.profile
	client := l.client.As(l.identity.Credential)
	go func() {
		var a answer
		away := false
		a.err = api.Retry(ctx, forever, func() (err error) {
			a.PollResponse, err = api.Poll.Call(ctx, client, profile)
			if api.IsPassing(err) && ctx.Err() == nil && !away {
				l.log.Warn("it is offline, and keeps trying", "error", client.Explain(err))
				// The answer then comes at once.
				away = true
				profile.SeenDigest = ""
			}
			return err
		})
		if a.err == nil && away {
			l.log.Info("it is online again", "server", client.Server())
		} else if a.err != nil && ctx.Err() != nil {
			a.err = context.Canceled
		}
		answers <- a
	}()
	return answers, hangUp
}

func (l *listener) obey(ctx context.Context, a answer) error {
	switch {
	case errors.Is(a.err, context.Canceled):
		return nil
	case connect.CodeOf(a.err) == connect.CodeUnauthenticated && !l.Ephemeral:
		l.log.Warn("it has to register again", "error", l.client.Explain(a.err))
		return l.register(ctx)
	case connect.CodeOf(a.err) == connect.CodePermissionDenied:
		return fault.Mistake(l.client.Explain(a.err),
			"to have this machine join as a new agent, delete "+l.dir+", and give it a token")
	case a.err != nil:
		return l.client.Explain(a.err)
	}
	if a.Job != nil {
		l.startWorker(a.Job)
		if l.Ephemeral {
			l.stopping = "it has had its one job"
		}
	}
	for _, id := range a.Cancel {
		if worker := l.workers[id]; worker != nil {
			worker.cancel()
		}
	}
	if a.Digest != l.profile.SeenDigest {
		l.hear(a.PollResponse)
	}
	if len(a.Release) > 0 && l.stopping == "" && time.Since(l.triedUpdate) > 10*time.Minute {
		l.tryUpdate(ctx, a.Release)
	}
	l.rotateIfDue(ctx)
	return nil
}

func (l *listener) hear(orders api.PollResponse) {
	if l.profile.SeenDigest == "" {
		l.log.Info("it is online", "name", l.Name, "pool", l.identity.Pool, "slots", l.Slots, "capabilities",
			l.profile.Capabilities)
	}
	l.profile.SeenDigest = orders.Digest
	if orders.Newer != "" {
		l.log.Warn("it is outdated", "version", version.Release(), "server", orders.Newer)
	}
	if orders.Drain {
		l.stopping = cmp.Or(l.stopping, "an admin has drained it")
	}
	l.triedUpdate = time.Time{}
}

func (l *listener) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_, _ = api.Leave.Insist(ctx, l.client.As(l.identity.Credential), time.Second, api.LeaveRequest{Reason: l.stopping})
	l.log.Info("it is offline, as " + l.stopping)
	if l.update.file == "" {
		return nil
	}
	return cmp.Or(l.update.install(), ErrUpdated)
}
