package server

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

func refuse(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

func unable(format string, args ...any) error {
	return refuse(connect.CodeFailedPrecondition, format, args...)
}

func invalid(format string, args ...any) error {
	return refuse(connect.CodeInvalidArgument, format, args...)
}

// lacks words the error for a row that is not there.
func lacks(err error, format string, args ...any) error {
	if errors.Is(err, database.ErrNotFound) {
		return refuse(connect.CodeNotFound, format, args...)
	}
	return err
}

// outward words for the caller what another server has answered. A lack of room here is left for refusal.
func outward(err error) error {
	if err == nil || isOutOfSpace(err) {
		return err
	}
	return unable("%s", withFix(err))
}

// withFix puts an error and its fix on one line.
func withFix(err error) string { return strings.TrimSuffix(err.Error()+"; "+fault.Fix(err), "; ") }

// refusal words an error for the caller. The cause of a failure stays in the log.
func (s *Server) refusal(ctx context.Context, route *api.Route, err error) *connect.Error {
	refusal, worded := errors.AsType[*connect.Error](err)
	switch {
	case worded:
	case shortageIn(err) != "":
		s.Log.Error("a request has failed", "route", route.Path, "error", err)
		s.space.note(err, 0)
		refusal = api.DiskFull(string(shortageIn(err)))
	case errors.Is(err, database.ErrFenced):
		refusal = connect.NewError(connect.CodeAborted, errors.New("the job's lease has ended"))
	case errors.Is(err, database.ErrNotFound):
		refusal = connect.NewError(connect.CodeNotFound, err)
	case fault.IsMistake(err):
		refusal = connect.NewError(connect.CodeInvalidArgument, err)
	case ctx.Err() != nil:
		return connect.NewError(connect.CodeUnavailable, errStopping)
	default:
		s.Log.Error("a request has failed", "route", route.Path, "error", err)
		refusal = connect.NewError(connect.CodeUnavailable, errors.New("the server has failed; its log says why"))
	}
	s.metrics.refusals.WithLabelValues(refusal.Code().String()).Inc()
	return refusal
}
