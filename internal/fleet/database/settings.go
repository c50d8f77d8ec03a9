package database

import (
	"context"

	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
)

// Settings stores named values that belong to the whole server.
type Settings struct{ tx sqldb.Tx }

// Settings returns the store of settings.
func (t Tx) Settings() Settings { return Settings(t) }

const putSetting = "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2"

// Get returns a setting's value.
func (s Settings) Get(ctx context.Context, name string) ([]byte, error) {
	return sqldb.One(ctx, s.tx, sqldb.Scalar[[]byte], "SELECT value FROM settings WHERE name = $1", name)
}

// Put creates or replaces a setting.
func (s Settings) Put(ctx context.Context, name string, value []byte) error {
	return s.tx.Exec(ctx, putSetting, name, value)
}

// Add creates a setting unless it exists. It returns true for the one caller that has created it.
func (s Settings) Add(ctx context.Context, name string, value []byte) (bool, error) {
	return s.tx.ExecAffected(ctx, "INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING", name, value)
}

// Swap creates a setting, or replaces it if it still has the old value. Otherwise it does nothing.
func (s Settings) Swap(ctx context.Context, name string, old, value []byte) error {
	return s.tx.Exec(ctx, putSetting+" WHERE settings.value = $3", name, value, old)
}
