// Package agent runs a server's jobs on this machine.
//
// An agent is several processes. The listener, which Run starts, registers with the server and polls for jobs.
// It starts a worker process for each job, which calls Work, so that a job which crashes takes no other job with it.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// The agent's log file is rotated at this size, and this many older files are kept.
const (
	logMegabytes = 10
	logBackups   = 5
)

// Options configures an agent.
type Options struct {
	Home   home.Home
	Config home.Config
	// Host executes the jobs that run in containers.
	Host home.Host
	// Servers and Authority are the arguments of api.NewClient.
	Servers   string
	Authority string
	// Token returns the token with which to join a pool. It is called only when the agent has to register.
	Token func(context.Context) (string, error)

	// Name distinguishes the agents of one home. It is also the name of the agent's folder.
	Name string
	// Capabilities is added to the capabilities that the agent detects.
	Capabilities []string
	// Slots is how many jobs the agent runs at a time.
	Slots int
	// Ephemeral is true for an agent that takes one job, and then exits and deletes its folder.
	Ephemeral     bool
	AllowHostJobs bool
	// MinFree is the free space on the home's disk below which the agent takes no job.
	MinFree int64
	// UpdateKeys holds the keys that may sign a release for the agent to update itself to.
	UpdateKeys []keys.Public
	// Console gets the agent's log, which also goes to a file.
	Console slog.Handler
}

// ErrUpdated is the error with which an agent ends once it has replaced its own program.
var ErrUpdated = errors.New("the agent has updated itself, and has to be started again")

// Run takes jobs until an admin drains the agent or the context ends. It then lets the running jobs finish.
func Run(ctx context.Context, options Options) error {
	l, err := newListener(options)
	if err != nil {
		return err
	}

	lock, err := l.lockFolder()
	if err != nil {
		return err
	}
	defer lock.Close()

	if l.Ephemeral {
		if _, err := os.Stat(l.identityFile()); err == nil {
			return fault.Mistake(fmt.Errorf("%s is the name of an agent here that is not ephemeral", l.Name),
				"give this one another --name")
		}
		defer func() { _ = proctree.RemoveAll(l.dir) }()
	}

	logFile := &lumberjack.Logger{
		Filename:   filepath.Join(l.dir, "agent.log"),
		MaxSize:    logMegabytes,
		MaxBackups: logBackups,
	}
	defer func() { _ = logFile.Close() }()
	fileHandler := slog.NewJSONHandler(logFile, nil)
	l.log = slog.New(slog.NewMultiHandler(l.Console, fileHandler))

	err = l.serve(ctx)
	if err != nil && !errors.Is(err, ErrUpdated) {
		// The caller shows the error on the console.
		slog.New(fileHandler).Error("the agent has failed", "error", err)
	}
	return err
}

// lockFolder makes the agent's folder, and keeps any other agent of the same name out of it.
func (l *listener) lockFolder() (*flock.Flock, error) {
	if err := os.MkdirAll(l.dir, 0o700); err != nil {
		return nil, fault.WithFix(err, "set INGOT_HOME to a folder that you can write")
	}

	lock := flock.New(filepath.Join(l.dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fault.Mistake(fmt.Errorf("an agent called %s is running here", l.Name),
			"give this one another --name")
	}
	return lock, nil
}

// serve detects what this machine can do, joins the server, and takes jobs.
func (l *listener) serve(ctx context.Context) error {
	// A power cut leaves the folders of jobs behind.
	_ = proctree.RemoveAll(l.jobFolders())

	capabilities, err := l.detectCapabilities(ctx)
	if err != nil {
		return err
	}
	l.profile = api.Profile{
		Protocol:     api.Protocol,
		Version:      version.Release(),
		Platform:     runtime.GOOS + "/" + runtime.GOARCH,
		Capabilities: capabilities,
		Slots:        l.Slots,
		Updates:      len(l.UpdateKeys) > 0,
	}

	if err := l.join(ctx); err != nil {
		return err
	}
	return l.listen(ctx)
}
