package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/queue"
	"github.com/ingot-ci/ingot/internal/fleet/server/seal"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// signingKeySetting names the sealed signing key in the database, and is also the label that it is sealed under.
const signingKeySetting = "signing key"

// serverKeys holds the keys that all replicas of a server have in common.
type serverKeys struct {
	// sealing seals the secrets in the database. It is kept in a file.
	sealing *seal.Key
	// signing signs the statements of runs. It is kept in the database, sealed.
	signing *signing.Key
}

// loadKeys reads the server's keys. It initializes a database that has no signing key yet.
func loadKeys(ctx context.Context, db *database.DB, location storage.Location) (serverKeys, error) {
	_, err := db.Settings().Get(ctx, signingKeySetting)
	isNew := errors.Is(err, database.ErrNotFound)
	if err != nil && !isNew {
		return serverKeys{}, err
	}
	sealKey, err := seal.LoadKey(location.KeyPath(), isNew)
	if err != nil {
		return serverKeys{}, err
	}
	if isNew {
		if err := initialize(ctx, db, sealKey, location.Home); err != nil {
			return serverKeys{}, err
		}
	}

	// Even a new key is read back, as another replica may have stored its own first.
	sealed, err := db.Settings().Get(ctx, signingKeySetting)
	if err != nil {
		return serverKeys{}, err
	}
	private, err := sealKey.Open(signingKeySetting, sealed)
	if err != nil {
		wrongKey := fmt.Errorf("%s is not the key that this database's secrets are sealed with", location.KeyPath())
		return serverKeys{}, fault.Mistake(wrongKey, seal.KeyFix)
	}
	signingKey, err := signing.Parse(private)
	return serverKeys{sealing: sealKey, signing: signingKey}, err
}

// initialize gives a new database a signing key, the default pool and an admin's token, which it also writes into
// the home. Of several replicas that start at once, only the first does so.
func initialize(ctx context.Context, db *database.DB, sealKey *seal.Key, serverHome home.Home) error {
	signingKey, err := signing.New()
	if err != nil {
		return err
	}
	sealed := sealKey.Seal(signingKeySetting, signingKey.Marshal())
	return db.WriteDurably(ctx, func(tx database.Tx) error {
		isFirst, err := tx.Settings().Add(ctx, signingKeySetting, sealed)
		if err != nil || !isFirst {
			return err
		}
		if err := queue.AddDefaultPool(ctx, tx); err != nil {
			return err
		}
		return auth.WriteAdminToken(ctx, tx, serverHome.AdminToken())
	})
}
