package admindb

import (
	"context"
	"errors"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database/sqldb"
	"github.com/ingot-ci/ingot/internal/store/age"
)

// Settings stores named values that belong to the whole server.
type Settings struct{ tx sqldb.Tx }

// NewSettings returns the store of settings.
func NewSettings(tx sqldb.Tx) Settings { return Settings{tx} }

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

// AddClockReading stores a reading of the clock with the earlier readings for the same purpose. It returns the time
// before which things are older than the period according to all of them, so that one jump of the clock expires
// nothing. It needs a transaction.
func (s Settings) AddClockReading(
	ctx context.Context, purpose string, now time.Time, period time.Duration,
) (cutoff time.Time, err error) {
	name := "clock readings for " + purpose
	const lock = "UPDATE settings SET value = value WHERE name = $1 RETURNING value"
	readings, err := sqldb.One(ctx, s.tx, sqldb.Document[age.Readings], lock, name)
	if errors.Is(err, sqldb.ErrNotFound) {
		readings, err = AuditLog(s).clockReadings(ctx, period)
	}
	if err != nil {
		return time.Time{}, err
	}

	cutoff = readings.Cutoff(now, period)
	readings = readings.Add(now.UTC(), period)
	return cutoff, s.tx.Exec(ctx, putSetting, name, sqldb.JSON(&readings))
}
