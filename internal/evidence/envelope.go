package evidence

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/keys"
)

const (
	// PayloadType is the DSSE payload type of all statements.
	PayloadType = "application/vnd.in-toto+json"
	// MediaType is the media type of an envelope.
	MediaType = "application/vnd.dsse.envelope.v1+json"

	maxSignatures = 16
)

// errUntrusted is wrapped by the error for an envelope that may be sound, but is signed by none of the trusted
// keys.
var errUntrusted = errors.New("which is not trusted")

// Envelope is a DSSE envelope: a payload and its signatures. The errors about an envelope have no subject, such as
// "is empty", so that the caller can put the envelope's file name before them.
type Envelope struct {
	// Payload must not be trusted until Signer has returned a key.
	Payload    []byte
	signatures []dsse.Signature
}

// ParseEnvelope reads an envelope, and checks none of its signatures.
func ParseEnvelope(data []byte) (*Envelope, error) {
	raw, err := decodeEnvelope(data)
	if err != nil {
		return nil, err
	}
	switch {
	case raw.Payload == "":
		return nil, errors.New("is no DSSE envelope: it has no payload")
	// The signature covers the type, so a payload that was signed for another purpose cannot pass.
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

// decodeEnvelope reads the JSON of an envelope, which may have been saved with a byte order mark.
func decodeEnvelope(data []byte) (dsse.Envelope, error) {
	var raw dsse.Envelope
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return raw, fmt.Errorf("is no DSSE envelope: %w", err)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return raw, errors.New("is empty")
	}
	err = json.Unmarshal(data, &raw)
	if err == nil {
		return raw, nil
	}
	if isTruncated(data) {
		return raw, fmt.Errorf("is truncated: its JSON breaks off after %d bytes", len(data))
	}
	return raw, fmt.Errorf("is no DSSE envelope: %w", err)
}

// isTruncated reports whether data is the start of a JSON value. A decoder has a sentinel error for that, while
// json.Unmarshal has only a message.
func isTruncated(data []byte) bool {
	err := json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}

// Claimed returns the ID of the key that the envelope says has signed it, or "".
func (e *Envelope) Claimed() string {
	if len(e.signatures) == 0 {
		return ""
	}
	return e.signatures[0].KeyID
}

// Signer returns the trusted key that has signed the payload. The key that the envelope claims is tried first to save
// time, but the claim decides nothing.
func (e *Envelope) Signer(trusted []keys.Public) (keys.Public, error) {
	if len(e.signatures) == 0 {
		return keys.Public{}, errors.New("is not signed")
	}
	claimedID := e.Claimed()
	claimed := slices.IndexFunc(trusted, func(key keys.Public) bool { return key.ID() == claimedID })
	first := max(claimed, 0)

	message := dsse.PAE(PayloadType, e.Payload)
	for _, key := range slices.Concat(trusted[first:], trusted[:first]) {
		for _, signature := range e.signatures {
			decoded, _ := base64.StdEncoding.DecodeString(toStandardBase64.Replace(signature.Sig))
			if key.Verifies(message, decoded) {
				return key, nil
			}
		}
	}

	if claimed >= 0 {
		return keys.Public{}, fmt.Errorf(
			"was altered after it was signed: it does not match the signature of the key %s", trusted[claimed].Name)
	}
	return keys.Public{}, fmt.Errorf("is signed by the key %.12q, %w", claimedID, errUntrusted)
}

// toStandardBase64 converts from the URL-safe alphabet, as DSSE allows a signature in either.
var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/")

// openSigned returns the payload of an envelope that one of the keys has signed.
func openSigned(data []byte, trusted []keys.Public) (payload []byte, signer keys.Public, err error) {
	envelope, err := ParseEnvelope(data)
	if err != nil {
		return nil, signer, err
	}
	signer, err = envelope.Signer(trusted)
	if err != nil {
		return nil, signer, err
	}
	return envelope.Payload, signer, nil
}
