// Package keys reads public ECDSA P-256 keys from PEM files, and checks signatures with them.
package keys

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/fault"
)

// maxFileSize is how much of a key's file is read.
const maxFileSize = 64 << 20

// Public is a public key, which checks signatures.
type Public struct {
	// Name is how messages and policies refer to the key.
	Name string
	key  *ecdsa.PublicKey
	id   string
}

// New wraps a key. Its name is the start of its ID.
func New(key *ecdsa.PublicKey) Public {
	data, _ := x509.MarshalPKIXPublicKey(key)
	sum := sha256.Sum256(data)
	return Public{Name: hex.EncodeToString(sum[:6]), key: key, id: hex.EncodeToString(sum[:])}
}

// IsPEM reports whether a text is itself a key in PEM form, as against the name of a key's file.
func IsPEM(text string) bool { return strings.Contains(text, "-----BEGIN") }

// ReadBlocks returns the blocks of a PEM file. It fails if the file has none.
func ReadBlocks(path string) ([]*pem.Block, error) {
	if IsPEM(path) {
		return nil, fault.Mistake(errors.New("a key was given in the place of its file's name"), "write it to a file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Mistake(err, "")
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileSize))
	if err != nil {
		return nil, Unusable(path, err)
	}
	blocks, err := parseBlocks(text)
	return blocks, Unusable(path, err)
}

func parseBlocks(text []byte) ([]*pem.Block, error) {
	// A key that was pasted from a YAML file is indented, which package pem does not accept.
	var lines [][]byte
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 {
			lines = append(lines, line)
		}
	}

	var blocks []*pem.Block
	block, rest := pem.Decode(bytes.Join(lines, []byte("\n")))
	for block != nil {
		// OpenSSL writes the curve's parameters before a key.
		if block.Type != "EC PARAMETERS" {
			blocks = append(blocks, block)
		}
		block, rest = pem.Decode(rest)
	}
	if len(blocks) == 0 {
		return nil, errors.New("it holds no key in PEM form")
	}
	return blocks, nil
}

// Unusable turns an error about the content of a key's file into a message for the user. It returns nil for nil.
func Unusable(path string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Mistake(fmt.Errorf("%s: %w", path, err),
		"`ingot key generate` makes a pair: the .key signs, and the .pub is trusted")
}

// Read returns all keys in a file. If the file has only one key, the key is named after the file.
func Read(path string) ([]Public, error) {
	blocks, err := ReadBlocks(path)
	if err != nil {
		return nil, err
	}
	list, err := fromBlocks(blocks)
	if len(list) == 1 {
		list[0].Name = strings.TrimSuffix(filepath.Base(path), ".pub")
	}
	return list, Unusable(path, err)
}

// Parse reads all keys in a text.
func Parse(text string) ([]Public, error) {
	blocks, err := parseBlocks([]byte(text))
	if err != nil {
		return nil, err
	}
	return fromBlocks(blocks)
}

func fromBlocks(blocks []*pem.Block) (list []Public, err error) {
	for _, block := range blocks {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		key, _ := parsed.(*ecdsa.PublicKey)
		if key == nil || key.Curve != elliptic.P256() {
			return nil, errors.New("it is not a public ECDSA P-256 key")
		}
		list = append(list, New(key))
	}
	return list, nil
}

// Verifies reports whether this key's private half has signed the message. The signature is in ASN.1 form, and is
// of the message's SHA-256.
func (p Public) Verifies(message, signature []byte) bool {
	sum := sha256.Sum256(message)
	return ecdsa.VerifyASN1(p.key, sum[:], signature)
}

// ID returns the SHA-256 of the key's PKIX form, in hex.
func (p Public) ID() string { return p.id }

// PEM returns the content of the key's file.
func (p Public) PEM() []byte {
	data, _ := x509.MarshalPKIXPublicKey(p.key)
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: data})
}
