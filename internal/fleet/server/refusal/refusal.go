// Package refusal makes the errors with which the server answers a request. A refusal has a code, and a message
// that is meant for the caller. Of any other error, the caller learns only that the server has failed.
package refusal

import (
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
)

// New returns a refusal with a code and a formatted message.
func New(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// Invalid refuses a request that is malformed.
func Invalid(format string, args ...any) error {
	return New(connect.CodeInvalidArgument, format, args...)
}

// Unable refuses a request that is well formed, but that the present state does not allow.
func Unable(format string, args ...any) error {
	return New(connect.CodeFailedPrecondition, format, args...)
}

// NotFound refuses a request for something that does not exist.
func NotFound(format string, args ...any) error {
	return New(connect.CodeNotFound, format, args...)
}

// Unauthenticated refuses a request that has no valid credential.
func Unauthenticated(format string, args ...any) error {
	return New(connect.CodeUnauthenticated, format, args...)
}

// Denied refuses a request that the caller has no right to make.
func Denied(format string, args ...any) error {
	return New(connect.CodePermissionDenied, format, args...)
}

// Exhausted refuses a request that exceeds a limit.
func Exhausted(format string, args ...any) error {
	return New(connect.CodeResourceExhausted, format, args...)
}

// IfNotFound turns database.ErrNotFound into a refusal with a message. It returns any other error, or nil, as it is.
func IfNotFound(err error, format string, args ...any) error {
	if errors.Is(err, database.ErrNotFound) {
		return NotFound(format, args...)
	}
	return err
}

// Disclose turns an error that is safe to show, such as a forge's answer, into a refusal with the error's own text.
// It returns nil for nil, and leaves a lack of space on this server for the Translator, which names no path.
func Disclose(err error) error {
	if err == nil || storage.IsOutOfSpace(err) {
		return err
	}
	return Unable("%s", WithFix(err))
}

// WithFix puts an error and its fix on one line.
func WithFix(err error) string {
	return strings.TrimSuffix(err.Error()+"; "+fault.Fix(err), "; ")
}
