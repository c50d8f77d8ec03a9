package gitrepo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system"
)

// A call to a server ends after this long without output, or this long in all.
var silenceLimit, callLimit = time.Minute, 10 * time.Minute

const outputLimit = 16 << 20

var (
	errTimeout = errors.New("the server did not answer in time")
	errFlood   = errors.New("the server sent too much text")
)

// call runs a command that talks to a remote. It never prompts.
func (g git) call(ctx context.Context, remote address, args ...string) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(errTimeout) })
	defer silence.Stop()
	defer time.AfterFunc(callLimit, func() { cancel(errTimeout) }).Stop()

	cmd := g.command(ctx, args...)
	cmd.Env = append(cmd.Env, "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never", "LC_ALL=C")
	// In a session of its own, ssh has no terminal to ask on, and ends with git.
	system.Detach(cmd)
	stdout := &watched{silence: silence, cancel: cancel}
	stderr := &watched{silence: silence, cancel: cancel}
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		// A shared ssh connection may outlive git and hold its pipes.
		return stdout.text.String(), nil
	case errors.Is(err, exec.ErrNotFound):
		return "", fault.WithFix(fmt.Errorf("reading %s needs git, which is not installed", remote), "install git")
	default:
		said := stderr.text.String()
		for _, secret := range g.secrets {
			said = strings.ReplaceAll(said, secret, "***")
		}
		err = fmt.Errorf("%w: %s", err, lastWords(remote.redact(said)))
	}
	return "", fault.WithFix(fmt.Errorf("cannot read %s: %w", remote, err),
		"check the URL and the network, and that `git ls-remote` reads it without asking for a password")
}

// watched collects output, and takes each piece for a sign of life.
type watched struct {
	text    bytes.Buffer
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (w *watched) Write(p []byte) (int, error) {
	if w.text.Len() > outputLimit {
		w.cancel(errFlood)
		return 0, errFlood
	}
	w.silence.Reset(silenceLimit)
	return w.text.Write(p)
}

// lastWords puts the end of git's output on one line, without progress meters.
func lastWords(stderr string) string {
	var words []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		words = append(words, strings.Fields(line[strings.LastIndexByte(line, '\r')+1:])...)
	}
	return strings.Join(words[max(0, len(words)-80):], " ")
}

// fetch gets a commit into an empty repository, asking for more only where the
// server refuses to send a commit by its id.
func (g git) fetch(ctx context.Context, remote address, commit string) error {
	// With unpackLimit, even a small download shows progress.
	g.config = []string{"protocol.ext.allow=never", "gc.auto=0", "maintenance.auto=false", "fetch.unpackLimit=1"}
	for attempt, want := range [][]string{
		{"--depth=1", "--", string(remote), commit},
		{"--update-shallow", "--", string(remote), "+refs/heads/*:refs/got/heads/*", "+refs/tags/*:refs/got/tags/*"},
		{"--update-shallow", "--", string(remote), "+refs/*:refs/got/*"},
	} {
		args := append([]string{"fetch", "--progress", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"},
			want...)
		if _, err := g.call(ctx, remote, args...); err == nil {
			if id, err := g.findCommit(ctx, commit); id != "" || err != nil {
				return err
			}
		} else if exitCode(err) <= 0 || attempt > 0 {
			return err
		}
	}
	return fault.Mistake(fmt.Errorf("%s has no commit %s", remote, commit),
		"check the include's ref, and update the lock file if its history was rewritten")
}
