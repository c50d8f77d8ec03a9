// Package signing makes, reads and uses private ECDSA P-256 keys. Code that only checks signatures imports package
// keys, and never this one.
package signing

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys"
)

// Key is a private key, which signs.
type Key struct{ key *ecdsa.PrivateKey }

// New makes a key.
func New() (*Key, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &Key{key}, err
}

// Marshal returns the key in PKCS #8 form.
func (k *Key) Marshal() []byte {
	private, _ := x509.MarshalPKCS8PrivateKey(k.key)
	return private
}

// Generate makes a key, and writes it to path.key and path.pub. It fails if either file exists.
func Generate(path string) (*Key, error) {
	key, err := New()
	if err != nil {
		return nil, err
	}
	err = key.writePair(path)
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		err = fault.Mistake(err, "name a new file in a folder that exists")
	}
	return key, fault.Writing(path, err)
}

// writePair writes both halves of the key, or neither.
func (k *Key) writePair(path string) error {
	private := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: k.Marshal()})
	if err := create(path+".key", private, 0o600); err != nil {
		return err
	}
	if err := create(path+".pub", k.Public().PEM(), 0o644); err != nil {
		_ = os.Remove(path + ".key")
		return err
	}
	return nil
}

// create writes a file that must not exist yet.
func create(path string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		// Half a key would stand in the way of the next try.
		_ = os.Remove(path)
	}
	return err
}

// Read reads a key from a PEM file.
func Read(path string) (*Key, error) {
	blocks, err := keys.ReadBlocks(path)
	if err != nil {
		return nil, err
	}
	key, err := Parse(blocks[0].Bytes)
	return key, keys.Unusable(path, err)
}

// Parse reads a key in PKCS #8 or SEC 1 form.
func Parse(data []byte) (*Key, error) {
	key, _ := x509.ParseECPrivateKey(data)
	if parsed, err := x509.ParsePKCS8PrivateKey(data); err == nil {
		key, _ = parsed.(*ecdsa.PrivateKey)
	}
	if key == nil || key.Curve != elliptic.P256() {
		return nil, errors.New("it is not a private ECDSA P-256 key without a password")
	}
	return &Key{key}, nil
}

// Public returns the key's public half.
func (k *Key) Public() keys.Public { return keys.New(&k.key.PublicKey) }

// Sign returns an ASN.1 signature of the message's SHA-256.
func (k *Key) Sign(message []byte) ([]byte, error) {
	sum := sha256.Sum256(message)
	return ecdsa.SignASN1(rand.Reader, k.key, sum[:])
}
