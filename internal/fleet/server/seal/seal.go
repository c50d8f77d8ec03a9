// Package seal encrypts the secrets that the server keeps in its database, with a key that is kept apart in a file.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// KeyFix is the remedy for a key file that is missing, or that is not the database's.
const KeyFix = "copy server/secrets.key from the home of the server that made the database, " +
	"or name it with --secrets-key"

const (
	// formatVersion is the first byte of each sealed value.
	formatVersion = 1
	// keySize is in bytes.
	keySize = 32
)

// Key seals values with AES-256-GCM. Each value is sealed under a label that says what the value is and where it
// belongs, and can be decrypted only with that label. So a value that is moved within the database is of no use. Errors
// name the label.
type Key struct {
	aead cipher.AEAD
}

// LoadKey reads a key's file. With mayCreate, it writes a new key if the file does not exist.
func LoadKey(file string, mayCreate bool) (*Key, error) {
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) && mayCreate {
		content, err = createKeyFile(file)
	}
	if err != nil {
		return nil, fault.Mistake(fmt.Errorf("the key of the secrets is missing: %w", err), KeyFix)
	}

	key, err := hex.DecodeString(strings.Trim(string(content), "\ufeff \t\r\n"))
	if err != nil || len(key) != keySize {
		return nil, fault.Mistake(fmt.Errorf("%s does not hold 64 hexadecimal digits", file),
			"`openssl rand -hex 32` makes a key for a new database")
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return &Key{aead: aead}, nil
}

// createKeyFile writes a random key, and returns the file's content.
func createKeyFile(file string) ([]byte, error) {
	key := make([]byte, keySize)
	_, _ = rand.Read(key)
	content := fmt.Appendf(nil, "%x\n", key)
	return content, atomicfile.WriteFile(file, content, 0o600)
}

// Seal encrypts a value under a label.
func (k *Key) Seal(label string, value []byte) []byte {
	return k.aead.Seal([]byte{formatVersion}, nil, value, []byte(label))
}

// Open decrypts what Seal has returned for the same label.
func (k *Key) Open(label string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != formatVersion {
		return nil, fmt.Errorf("the %s is sealed in a way that needs a newer ingot", label)
	}
	value, err := k.aead.Open(nil, nil, sealed[1:], []byte(label))
	if err != nil {
		return nil, fmt.Errorf("the %s is damaged", label)
	}
	return value, nil
}

// SealJSON encrypts the JSON of a value, whose type must always be encodable.
func (k *Key) SealJSON(label string, value any) []byte {
	data, _ := json.Marshal(value)
	return k.Seal(label, data)
}

// OpenJSON decrypts what SealJSON has returned, into the value that a pointer points at.
func (k *Key) OpenJSON(label string, sealed []byte, pointer any) error {
	data, err := k.Open(label, sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, pointer)
}

func secretsLabel(owner string) string { return "set of secrets of " + owner }

// SealSecrets encrypts the named secrets of an owner, which is a project or a repository. It returns nil for none.
func (k *Key) SealSecrets(owner string, secrets map[string]string) []byte {
	if len(secrets) == 0 {
		return nil
	}
	return k.SealJSON(secretsLabel(owner), secrets)
}

// OpenSecrets decrypts what SealSecrets has returned for the same owner.
func (k *Key) OpenSecrets(owner string, sealed []byte) (map[string]string, error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	var secrets map[string]string
	if err := k.OpenJSON(secretsLabel(owner), sealed, &secrets); err != nil {
		return nil, err
	}
	return secrets, nil
}
