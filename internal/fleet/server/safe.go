package server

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

	"github.com/ingot-ci/ingot/internal/system/atomicfile"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	sealVersion = 1
	keyFix      = "copy server/secrets.key from the home of the server that made the database, or name it with --secrets-key"
)

// safe seals with AES-256-GCM. What is sealed for one place does not open for another.
type safe struct{ cipher.AEAD }

func openSafe(file string, mayCreate bool) (safe, error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) && mayCreate {
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		text = fmt.Appendf(nil, "%x\n", key)
		err = atomicfile.WriteFile(file, text, 0o600)
	}
	if err != nil {
		return safe{}, fault.Mistake(fmt.Errorf("the key of the secrets is missing: %w", err), keyFix)
	}
	key, err := hex.DecodeString(strings.Trim(string(text), "\ufeff \t\r\n"))
	if err != nil || len(key) != 32 {
		return safe{}, fault.Mistake(fmt.Errorf("%s does not hold 64 hexadecimal digits", file),
			"`openssl rand -hex 32` makes a key for a new database")
	}
	block, _ := aes.NewCipher(key)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	return safe{gcm}, err
}

func (s safe) seal(place string, value []byte) []byte {
	return s.Seal([]byte{sealVersion}, nil, value, []byte(place))
}

func (s safe) open(place string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != sealVersion {
		return nil, fmt.Errorf("the %s is sealed in a way that needs a newer ingot", place)
	}
	value, err := s.Open(nil, nil, sealed[1:], []byte(place))
	if err != nil {
		return nil, fmt.Errorf("the %s is damaged", place)
	}
	return value, nil
}

// sealAll returns nil for no secrets. Their owner is a project, or a secretsPlace.
func (s safe) sealAll(owner string, secrets map[string]string) []byte {
	if len(secrets) == 0 {
		return nil
	}
	data, _ := json.Marshal(secrets)
	return s.seal("set of secrets of "+owner, data)
}

func (s safe) openAll(owner string, sealed []byte) (secrets map[string]string, err error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	data, err := s.open("set of secrets of "+owner, sealed)
	if err == nil {
		err = json.Unmarshal(data, &secrets)
	}
	return secrets, err
}
