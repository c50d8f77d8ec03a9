// Package keys makes, reads and uses ECDSA P-256 keys in PEM files.
package keys

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/fault"
)

const privateType, publicType = "PRIVATE KEY", "PUBLIC KEY"

// Private signs.
type Private struct{ key *ecdsa.PrivateKey }

// Public checks signatures.
type Public struct{ key *ecdsa.PublicKey }

// Generate writes path.key and path.pub, and replaces neither.
func Generate(path string) (Public, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Public{}, err
	}
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	public, _ := x509.MarshalPKIXPublicKey(key.Public())
	if err = create(path+".key", privateType, private, 0o600); err == nil {
		if err = create(path+".pub", publicType, public, 0o644); err != nil {
			_ = os.Remove(path + ".key")
		}
	}
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		err = fault.Mistake(err, "name a new file in a folder that exists")
	}
	return Public{&key.PublicKey}, err
}

func create(path, kind string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(pem.Encode(file, &pem.Block{Type: kind, Bytes: data}), file.Sync(), file.Close())
}

func readBlocks(path string) (blocks []*pem.Block, err error) {
	if strings.Contains(path, "-----BEGIN") {
		return nil, fault.Mistake(errors.New("a key was given in the place of its file's name"), "write it to a file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Mistake(err, "")
	}
	defer file.Close()
	rest, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), 1<<20))
	// A key that was pasted from a YAML file is indented.
	rest = bytes.Join(trimLines(rest), []byte("\n"))
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "EC PARAMETERS" {
			blocks = append(blocks, block)
		}
	}
	if err == nil && len(blocks) == 0 {
		err = errors.New("it holds no key in PEM form")
	}
	return blocks, unusable(path, err)
}

func trimLines(text []byte) (lines [][]byte) {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

func unusable(path string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Mistake(fmt.Errorf("%s: %w", path, err), "`ingot key generate` makes a pair: the .key signs, and the .pub is trusted")
}

// ReadPrivate reads a key in PKCS #8 or SEC 1 form.
func ReadPrivate(path string) (*Private, error) {
	blocks, err := readBlocks(path)
	if err != nil {
		return nil, err
	}
	key, _ := x509.ParseECPrivateKey(blocks[0].Bytes)
	if parsed, err := x509.ParsePKCS8PrivateKey(blocks[0].Bytes); err == nil {
		key, _ = parsed.(*ecdsa.PrivateKey)
	}
	if key == nil || key.Curve != elliptic.P256() {
		return nil, unusable(path, errors.New("it is not a private ECDSA P-256 key without a password"))
	}
	return &Private{key}, nil
}

// ReadPublic reads all keys in a file.
func ReadPublic(path string) (list []Public, err error) {
	blocks, err := readBlocks(path)
	for _, block := range blocks {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		key, _ := parsed.(*ecdsa.PublicKey)
		if key == nil || key.Curve != elliptic.P256() {
			return nil, unusable(path, errors.New("it is not a public ECDSA P-256 key"))
		}
		list = append(list, Public{key})
	}
	return list, err
}

// Public returns the other half.
func (p *Private) Public() Public { return Public{&p.key.PublicKey} }

// Sign returns an ASN.1 signature of the message's SHA-256.
func (p *Private) Sign(message []byte) ([]byte, error) {
	sum := sha256.Sum256(message)
	return ecdsa.SignASN1(rand.Reader, p.key, sum[:])
}

// Verifies reports whether Sign made the signature of that message.
func (p Public) Verifies(message, signature []byte) bool {
	sum := sha256.Sum256(message)
	return ecdsa.VerifyASN1(p.key, sum[:], signature)
}

// ID is the SHA-256 of the key's PKIX form.
func (p Public) ID() string {
	data, _ := x509.MarshalPKIXPublicKey(p.key)
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
