package evidence

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/keys"
)

const (
	// PayloadType is that of all statements.
	PayloadType = "application/vnd.in-toto+json"
	// MediaType is that of an envelope.
	MediaType = "application/vnd.dsse.envelope.v1+json"

	maxSignatures = 16
)

// errUntrusted is in the error for an envelope that may be sound, but is a stranger's.
var errUntrusted = errors.New("which is not trusted")

// Envelope is a DSSE envelope. Its errors continue a sentence that starts with its name.
type Envelope struct {
	// Payload is nobody's word until Signer has passed.
	Payload    []byte
	signatures []dsse.Signature
}

// ParseEnvelope checks no signature.
func ParseEnvelope(data []byte) (*Envelope, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	var raw dsse.Envelope
	err = cmp.Or(err, json.Unmarshal(data, &raw))
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("is empty")
	case err != nil && strings.Contains(err.Error(), "unexpected end"):
		return nil, fmt.Errorf("is truncated: its JSON breaks off after %d bytes", len(data))
	case err != nil:
		return nil, fmt.Errorf("is no DSSE envelope: %w", err)
	case raw.Payload == "":
		return nil, errors.New("is no DSSE envelope: it has no payload")
	// The signature covers the type, so what was signed for another purpose cannot pass.
	case raw.PayloadType != PayloadType:
		return nil, fmt.Errorf("has a payload of the type %.100q, and not %s", raw.PayloadType, PayloadType)
	case len(raw.Signatures) > maxSignatures:
		return nil, fmt.Errorf("has more than %d signatures", maxSignatures)
	}
	payload, err := raw.DecodeB64Payload()
	if err != nil {
		return nil, errors.New("has a payload that is not base64")
	}
	return &Envelope{Payload: payload, signatures: raw.Signatures}, nil
}

// Claimed returns the ID of the key that the envelope says has signed it, or "".
func (e *Envelope) Claimed() string {
	if len(e.signatures) == 0 {
		return ""
	}
	return e.signatures[0].KeyID
}

// Signer returns one of some keys that has signed the payload. The claimed one is only tried first.
func (e *Envelope) Signer(trusted []keys.Public) (keys.Public, error) {
	if len(e.signatures) == 0 {
		return keys.Public{}, errors.New("is not signed")
	}
	message := dsse.PAE(PayloadType, e.Payload)
	claimed := e.Claimed()
	i := slices.IndexFunc(trusted, func(key keys.Public) bool { return key.ID() == claimed })
	for _, key := range slices.Concat(trusted[max(i, 0):], trusted[:max(i, 0)]) {
		for _, signature := range e.signatures {
			// DSSE allows both alphabets.
			decoded, _ := base64.StdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").
				Replace(signature.Sig))
			if key.Verifies(message, decoded) {
				return key, nil
			}
		}
	}
	if i >= 0 {
		return keys.Public{}, fmt.Errorf("was altered after it was signed: it does not match the signature of the key %s", trusted[i].Name)
	}
	return keys.Public{}, fmt.Errorf("is signed by the key %.12q, %w", claimed, errUntrusted)
}

// openSigned returns the payload of an envelope that one of the keys has signed.
func openSigned(data []byte, trusted []keys.Public) (payload []byte, signer keys.Public, err error) {
	envelope, err := ParseEnvelope(data)
	if err == nil {
		signer, err = envelope.Signer(trusted)
	}
	if err != nil {
		return nil, signer, err
	}
	return envelope.Payload, signer, nil
}
