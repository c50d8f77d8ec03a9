package gitcmd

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

const (
	// CallLimit is the longest that one call to a remote may take.
	CallLimit = 10 * time.Minute
	// maxOutput bounds each of the two output streams of a call, in bytes.
	maxOutput = 16 << 20
	// maxErrorWords is how much of the end of git's standard error goes into an error.
	maxErrorWords = 80
)

// silenceLimit is the longest that a call may print nothing. Tests shorten it.
var silenceLimit = time.Minute

var (
	errTimeout       = errors.New("the server did not answer in time")
	errTooMuchOutput = errors.New("the server sent too much text")
)

// CallRemote runs a command that talks to a remote, and returns its standard output. The command never prompts, and
// its error holds no credential. The remote serves only for messages, so args must name it too.
func (g Git) CallRemote(ctx context.Context, remote Address, args ...string) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeOut := func() { cancel(errTimeout) }
	silence := time.AfterFunc(silenceLimit, timeOut)
	defer silence.Stop()
	deadline := time.AfterFunc(CallLimit, timeOut)
	defer deadline.Stop()

	cmd := g.Command(ctx, args...)
	cmd.Env = append(cmd.Env, "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never", "LC_ALL=C")
	// In a session of its own, ssh has no terminal to prompt on, and ends together with git.
	system.Detach(cmd)
	stdout := &watchedOutput{silence: silence, cancel: cancel}
	stderr := &watchedOutput{silence: silence, cancel: cancel}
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
		err = &commandError{cause: err, stderr: lastWords(g.redact(remote, stderr.text.String()))}
	}
	return "", fault.WithFix(fmt.Errorf("cannot read %s: %w", remote, err),
		"check the URL and the network, and that `git ls-remote` reads it without asking for a password")
}

// redact removes the command's secrets and the remote's credentials from git's output.
func (g Git) redact(remote Address, output string) string {
	for _, secret := range g.Secrets {
		output = strings.ReplaceAll(output, secret, "***")
	}
	return remote.redact(output)
}

// watchedOutput collects one output stream of a call. Each write restarts the timer of silence, and too much output
// cancels the call.
type watchedOutput struct {
	text    bytes.Buffer
	silence *time.Timer
	cancel  context.CancelCauseFunc
}

func (w *watchedOutput) Write(p []byte) (int, error) {
	if w.text.Len() > maxOutput {
		w.cancel(errTooMuchOutput)
		return 0, errTooMuchOutput
	}
	w.silence.Reset(silenceLimit)
	return w.text.Write(p)
}

// lastWords puts the end of git's output on one line. It keeps only the final state of a progress meter.
func lastWords(stderr string) string {
	var words []string
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		visible := line[strings.LastIndexByte(line, '\r')+1:]
		words = append(words, strings.Fields(visible)...)
	}
	first := max(0, len(words)-maxErrorWords)
	return strings.Join(words[first:], " ")
}
