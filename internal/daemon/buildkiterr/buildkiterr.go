// Package buildkiterr turns BuildKit's errors into typed ones.
//
// Most errors lose their type on the way through BuildKit's solver and gRPC, and arrive as text. This package is the
// only one that reads such text. Its tests fail when an upgrade of BuildKit rewords a phrase.
package buildkiterr

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/errdefs"
	"github.com/moby/buildkit/util/grpcerrors"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc/codes"
)

// The classes of errors. Test for one with errors.Is on the result of Classify. An error can be in several classes.
var (
	// ErrNotAllowed is Ingot's own refusal to let BuildKit execute a step that no client has announced.
	// Its text travels through BuildKit, and between builds of Ingot, so it must not change.
	ErrNotAllowed = errors.New("ingot: this execution was not asked for")
	// ErrSessionLost means that a client went away while BuildKit was reading an image or an archive from it.
	// Overlapping requests share such a read, so the client may be that of another run.
	ErrSessionLost = errors.New("a session of BuildKit was lost")
	// ErrSessionExpired means that BuildKit has dropped a session that stopped answering.
	ErrSessionExpired = errors.New("a session of BuildKit has expired")
	// ErrBaseLookup means that a build failed while it looked up its base images, and so before any RUN.
	ErrBaseLookup = errors.New("a base image could not be looked up")
	// ErrSourceDenied means that the source policy of a build has refused an image or an address.
	ErrSourceDenied = errors.New("the policy denies a source")
	// ErrEntitlementDenied means that the daemon's configuration allows no privileged container or no device.
	ErrEntitlementDenied = errors.New("the daemon denies an entitlement")
	// ErrOutOfMemory means that the kernel has killed a process for lack of memory.
	ErrOutOfMemory = errors.New("a process ran out of memory")
	// ErrUser means that a container could not be given to its user or group.
	ErrUser = errors.New("the user of a container cannot be used")
	// ErrWorkdir means that the working directory of a container could not be made.
	ErrWorkdir = errors.New("the workdir of a container cannot be made")
	// ErrNotFound means that a path does not exist in a filesystem that BuildKit holds.
	ErrNotFound = errors.New("a file is not found")
)

// The phrases of BuildKit and of the libraries and programs that it calls.
const (
	phraseNoSession      = "no active session"
	phraseSessionExpired = "no active session for"
	phraseBaseLookup     = "failed to resolve source metadata"
	phraseSourceDenied   = "denied by policy"
	phraseEntitlement    = "is not allowed by build daemon"
	phraseNoUser         = "unable to find user"
	phraseNoGroup        = "unable to find group"
	phraseWorkdir        = "failed to create working directory"
	phraseDevice         = "CDI device"
	phraseSolve          = "failed to solve: "
	phraseNoStart        = "unable to start container process"
	// phraseChown starts the error of the command with which a job's workspace changes its owner.
	phraseChown = `process "chown `
	// A daemon runs on Linux, so these two have Linux's words, whatever system the client has.
	phraseNotFound    = "no such file or directory"
	phraseOutOfMemory = "cannot allocate memory"
)

var (
	// brokenCall matches the text of a gRPC call that was cut off, after BuildKit has dropped its code.
	brokenCall = regexp.MustCompile(`\b(Unavailable|Canceled): |code = (Unavailable|Canceled)|context canceled`)
	// finalExitCode matches the error of a command that has exited. For a killed command, the cause follows the code.
	finalExitCode = regexp.MustCompile(`exit code: (\d+)$`)
	sha256Digest  = regexp.MustCompile(`sha256:[0-9a-f]{64}`)
)

// DeviceError is the class of an error about a CDI device that the daemon's machine lacks.
type DeviceError struct {
	// Detail is BuildKit's account of the device, which starts with "CDI device".
	Detail string
}

func (e *DeviceError) Error() string { return e.Detail }

// classified is an error together with its classes.
type classified struct {
	error
	classes []error
}

func (c *classified) Unwrap() error { return c.error }

func (c *classified) Is(target error) bool { return errors.Is(errors.Join(c.classes...), target) }

func (c *classified) As(target any) bool { return errors.As(errors.Join(c.classes...), target) }

// Classify returns an error that has the text and the chain of err, and also matches each class that err is in.
// An error of no class, and nil, are returned as they are.
func Classify(err error) error {
	if err == nil {
		return nil
	}
	classes := classesOf(err)
	if len(classes) == 0 {
		return err
	}
	return &classified{error: err, classes: classes}
}

func classesOf(err error) []error {
	var classes []error
	add := func(class error, matches bool) {
		if matches {
			classes = append(classes, class)
		}
	}
	text := err.Error()
	has := func(phrase string) bool { return strings.Contains(text, phrase) }
	_, exited := ExitCode(err)
	code := grpcerrors.Code(err)
	cutOff := code == codes.Unavailable || code == codes.Canceled || brokenCall.MatchString(text)

	add(ErrNotAllowed, has(ErrNotAllowed.Error()))
	// The error of a command that has exited quotes its script, which may hold any words.
	add(ErrSessionLost, !exited && (cutOff || has(phraseNoSession)))
	add(ErrSessionExpired, has(phraseSessionExpired))
	add(ErrBaseLookup, has(phraseBaseLookup))
	add(ErrSourceDenied, has(phraseSourceDenied))
	add(ErrEntitlementDenied, has(phraseEntitlement))
	add(ErrOutOfMemory, has(phraseOutOfMemory))
	add(ErrUser, (exited && has(phraseChown)) || has(phraseNoUser) || has(phraseNoGroup))
	add(ErrWorkdir, has(phraseWorkdir))
	add(ErrNotFound, strings.HasSuffix(text, phraseNotFound))
	if _, detail, found := strings.Cut(text, phraseDevice); found {
		classes = append(classes, &DeviceError{Detail: phraseDevice + detail})
	}
	return classes
}

// UnknownExitCode is the exit code of a process that could not start, or whose end BuildKit has not seen.
const UnknownExitCode = gatewaypb.UnknownExitStatus

// ExitCode returns the exit code of the process whose end is the cause of err, if there is such a process.
func ExitCode(err error) (code int, exited bool) {
	exit, exited := errors.AsType[*gatewaypb.ExitError](err)
	if !exited {
		return 0, false
	}
	return int(exit.ExitCode), true
}

// VertexExitCode reads the exit code from the error of a vertex, which BuildKit's progress gives only as text.
// It reports false for a command that BuildKit has killed, and for an error that is no command's.
func VertexExitCode(vertexError string) (code int, exited bool) {
	match := finalExitCode.FindStringSubmatch(vertexError)
	if match == nil {
		return 0, false
	}
	code, err := strconv.Atoi(match[1])
	return code, err == nil
}

// Message returns the text of a failed solve, without the words that BuildKit's client puts before each.
func Message(err error) string { return strings.TrimPrefix(err.Error(), phraseSolve) }

// SourceLine returns the line of the Dockerfile at which a build has failed, if BuildKit names one.
func SourceLine(err error) (line int, known bool) {
	sources := errdefs.Sources(err)
	if len(sources) == 0 || len(sources[0].Ranges) == 0 {
		return 0, false
	}
	return int(sources[0].Ranges[0].Start.Line), true
}

// Blobs returns the digests that err mentions. Among them is that of any blob that BuildKit could not read.
func Blobs(err error) []digest.Digest {
	var blobs []digest.Digest
	for _, text := range sha256Digest.FindAllString(err.Error(), -1) {
		blobs = append(blobs, digest.Digest(text))
	}
	return blobs
}

// CannotStart reports whether a container's output is runc's complaint that it could not start the program.
// BuildKit passes that complaint on as output, and not in an error.
func CannotStart(output, program string) bool {
	return strings.Contains(output, phraseNoStart) && strings.Contains(output, strconv.Quote(program))
}
