package auth

import (
	"context"
	"log/slog"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// AuditLog records who has changed what.
type AuditLog struct {
	db  *database.DB
	log *slog.Logger
}

// NewAuditLog returns an AuditLog that also writes each entry into the server's log.
func NewAuditLog(db *database.DB, log *slog.Logger) *AuditLog {
	return &AuditLog{db: db, log: log}
}

// Write makes a change and its entry in the audit log in one durable transaction.
// The entry reads "ACTOR ACTION TARGET", as in "alice revoke agent builder-1".
func (a *AuditLog) Write(
	ctx context.Context, caller *Caller, action, target string, change func(database.Tx) error,
) error {
	err := a.db.WriteDurably(ctx, func(tx database.Tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return tx.AuditLog().Add(ctx, caller.Actor(), action, target)
	})
	if err != nil {
		return err
	}
	a.log.Info(action, "target", target, "actor", caller.Actor())
	return nil
}

// List returns a page of the audit log.
func (a *AuditLog) List(ctx context.Context, _ *Caller, cursor api.Cursor) ([]api.AuditEntry, error) {
	entries, err := a.db.AuditLog().List(ctx, cursor.After)
	return convert.Each(entries, convert.ToAPIAuditEntry), err
}
