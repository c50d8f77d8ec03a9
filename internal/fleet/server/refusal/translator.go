package refusal

import (
	"context"
	"errors"
	"log/slog"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
)

// ErrStopping is the cause with which the contexts of all requests end when the server stops. It distinguishes the
// server's shutdown from the end of one connection.
var ErrStopping = errors.New("the server is stopping")

// Counter counts refusals for the metrics.
type Counter interface {
	CountRefusal(code connect.Code)
}

// Translator decides what a caller is told of an error.
type Translator struct {
	disk    *storage.Monitor
	counter Counter
	log     *slog.Logger
}

// NewTranslator returns a Translator that tells the monitor of each write that has failed for lack of space.
func NewTranslator(disk *storage.Monitor, counter Counter, log *slog.Logger) *Translator {
	return &Translator{disk: disk, counter: counter, log: log}
}

// Translate returns the answer to a request that has failed. The cause of an internal failure goes only into the log,
// together with the route's path.
func (t *Translator) Translate(ctx context.Context, path string, err error) *connect.Error {
	answer, isRefusal := errors.AsType[*connect.Error](err)
	shortage := storage.ShortageIn(err)
	switch {
	case isRefusal:
	case shortage != "":
		t.log.Error("a request has failed", "route", path, "error", err)
		t.disk.NoteFailure(err, 0)
		answer = api.DiskFull(string(shortage))
	case errors.Is(err, database.ErrFenced):
		answer = connect.NewError(connect.CodeAborted, errors.New("the job's lease has ended"))
	case errors.Is(err, database.ErrNotFound):
		answer = connect.NewError(connect.CodeNotFound, err)
	case fault.IsMistake(err):
		answer = connect.NewError(connect.CodeInvalidArgument, err)
	case ctx.Err() != nil:
		return connect.NewError(connect.CodeUnavailable, ErrStopping)
	default:
		t.log.Error("a request has failed", "route", path, "error", err)
		answer = connect.NewError(connect.CodeUnavailable, errors.New("the server has failed; its log says why"))
	}
	t.counter.CountRefusal(answer.Code())
	return answer
}
