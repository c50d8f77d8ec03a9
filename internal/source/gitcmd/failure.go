package gitcmd

import (
	"errors"
	"os/exec"
	"regexp"
)

// commandError is the failure of a command, with what the command printed to standard error.
type commandError struct {
	cause  error
	stderr string
}

func (e *commandError) Error() string { return e.cause.Error() + ": " + e.stderr }

func (e *commandError) Unwrap() error { return e.cause }

// ExitCode returns git's exit code. It is positive only if git ran and reported a failure.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

// Failure is a reason for which git fails. One error may have several.
type Failure int

const (
	// Moved means that the remote answered with a redirect, which git did not follow.
	Moved Failure = iota
	// BadCredential means that the remote wants a credential, and got none or a wrong one.
	BadCredential
	// Denied means that the remote refuses access, or has no such repository. It includes BadCredential.
	Denied
	// Unreachable means that the exchange with the remote failed.
	Unreachable
	// MissingObject means that the remote lacks an object, or does not send it by its id.
	MissingObject
	// ShallowUnsupported means that the remote sends a commit only with its whole history.
	ShallowUnsupported
	// BadPath means that a tree has a path that git cannot check out.
	BadPath
)

const badCredentialMessage = `could not read Username|Authentication failed`

var failureMessages = map[Failure]*regexp.Regexp{
	Moved:         regexp.MustCompile(`returned error: 30[12378]`),
	BadCredential: regexp.MustCompile(badCredentialMessage),
	Denied: regexp.MustCompile(badCredentialMessage +
		`|returned error: 40[134]|(?i:repository (\S+ )?not found)|does not appear to be a git repository`),
	Unreachable: regexp.MustCompile(
		`unable to access|unable to connect|RPC failed|Could not read from remote repository`),
	MissingObject: regexp.MustCompile(
		`not our ref|unadvertised object|want \w+ not valid|Cannot obtain needed object`),
	ShallowUnsupported: regexp.MustCompile(`does not support shallow`),
	BadPath:            regexp.MustCompile(`invalid path|File name too long|already exists`),
}

// FailedWith reports whether err is a failure of git for the given reason.
//
// Git has one exit code for all of these failures, so only its messages distinguish them. No other function matches the
// text of git's errors, and TestFailedWithKnowsGitsMessages provokes each failure from the installed git.
func FailedWith(err error, failure Failure) bool {
	failed, ok := errors.AsType[*commandError](err)
	return ok && ExitCode(failed) > 0 && failureMessages[failure].MatchString(failed.stderr)
}

// ErrUnreadableObject marks damage to a repository that git shows in its output, and not in its exit code.
var ErrUnreadableObject = errors.New("git cannot read an object")
