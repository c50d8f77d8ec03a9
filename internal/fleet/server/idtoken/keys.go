// Package idtoken is the server's OpenID Connect issuer. It signs the id-tokens with which a job proves to a cloud
// what it is, and publishes the keys that verify them.
package idtoken

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
)

const (
	// keysSetting names the sealed keys in the database, and is also the label that they are sealed under.
	keysSetting = "keys of id-tokens"
	// keyLife is how long one key signs.
	keyLife = 30 * 24 * time.Hour
	keyBits = 2048
)

// keySet holds the keys of id-tokens. The next key is published long before it signs, so that no verifier's copy
// of the set lacks it.
type keySet struct {
	Version  int              `json:"version"`
	Rotated  time.Time        `json:"rotated"`
	Previous *jose.JSONWebKey `json:"previous,omitempty"`
	Current  *jose.JSONWebKey `json:"current"`
	Next     *jose.JSONWebKey `json:"next"`

	// sealed is the set as the database has it, or nil if it has none.
	sealed []byte
}

// newKey returns a key for RS256, which is the only algorithm that some clouds take.
func newKey() *jose.JSONWebKey {
	private, _ := rsa.GenerateKey(rand.Reader, keyBits)
	key := &jose.JSONWebKey{Key: private, Algorithm: string(jose.RS256), Use: "sig"}
	thumbprint, _ := key.Thumbprint(crypto.SHA256)
	key.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
	return key
}

// rotated returns the set in which the next key signs.
func (s keySet) rotated() keySet {
	if s.Next == nil {
		s.Next = newKey()
	}
	return keySet{Version: 1, Rotated: time.Now().UTC(), Previous: s.Current, Current: s.Next, Next: newKey()}
}

// storedKeys returns the keys as they are, or an empty set if none have been made.
func (i *Issuer) storedKeys(ctx context.Context) (keySet, error) {
	sealed, err := i.db.Settings().Get(ctx, keysSetting)
	if errors.Is(err, database.ErrNotFound) {
		return keySet{}, nil
	}
	if err != nil {
		return keySet{}, err
	}
	set := keySet{sealed: sealed}
	if err := i.sealKey.OpenJSON(keysSetting, sealed, &set); err != nil {
		return keySet{}, err
	}
	return set, nil
}

// currentKeys makes the keys when they are first needed, and rotates them when they are old. Where several replicas do
// so at once, all end up with the same keys.
func (i *Issuer) currentKeys(ctx context.Context) (keySet, error) {
	i.rotating.Lock()
	defer i.rotating.Unlock()
	set, err := i.storedKeys(ctx)
	if err != nil {
		return keySet{}, err
	}
	if time.Since(set.Rotated) < keyLife {
		return set, nil
	}

	next := i.sealKey.SealJSON(keysSetting, set.rotated())
	err = i.db.WriteDurably(ctx, func(tx database.Tx) error {
		return tx.Settings().Swap(ctx, keysSetting, set.sealed, next)
	})
	if err != nil {
		return keySet{}, err
	}
	return i.storedKeys(ctx)
}

// Rotate lets the next key sign at once. With Discard, it replaces all keys, so that no earlier token verifies.
func (i *Issuer) Rotate(ctx context.Context, caller *auth.Caller, rotation api.Rotation) error {
	action := "replace"
	var set keySet
	if !rotation.Discard {
		stored, err := i.storedKeys(ctx)
		if err != nil {
			return err
		}
		action = "rotate"
		set = stored
	}

	next := i.sealKey.SealJSON(keysSetting, set.rotated())
	return i.audit.Write(ctx, caller, action, "the "+keysSetting, func(tx database.Tx) error {
		return tx.Settings().Put(ctx, keysSetting, next)
	})
}
