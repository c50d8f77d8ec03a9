// Package release defines the signed word that a binary is a version of ingot.
package release

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"golang.org/x/mod/semver"

	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// payloadType is signed too, so no evidence passes for a release, even under the same key.
const payloadType = "application/vnd.ingot.release.v1+json"

// Release is one binary.
type Release struct {
	Version string `json:"version"`
	// Platform is as in linux/amd64.
	Platform string        `json:"platform"`
	Digest   digest.Digest `json:"digest"`
	Size     int64         `json:"size"`
}

// IsNewer is false for a version that is not semantic. Any that is, is newer than one that is not.
func IsNewer(version, than string) bool { return semver.Compare(version, than) > 0 }

// Sign returns a DSSE envelope.
func (r Release) Sign(key *signing.Key) ([]byte, error) {
	if !semver.IsValid(r.Version) {
		return nil, fmt.Errorf("%q is not a version such as v1.2.3", r.Version)
	}
	payload, _ := json.Marshal(r)
	signature, err := key.Sign(dsse.PAE(payloadType, payload))
	if err != nil {
		return nil, err
	}
	return json.Marshal(dsse.Envelope{
		PayloadType: payloadType, Payload: base64.StdEncoding.EncodeToString(payload),
		Signatures: []dsse.Signature{{KeyID: key.Public().ID(), Sig: base64.StdEncoding.EncodeToString(signature)}},
	})
}

// Open returns what an envelope says, and whether one of some keys has signed that.
func Open(data []byte, trusted []keys.Public) (r Release, signed bool, err error) {
	var envelope dsse.Envelope
	if json.Unmarshal(data, &envelope) != nil || envelope.PayloadType != payloadType || len(envelope.Signatures) != 1 {
		return r, false, errors.New("it is no envelope of a release")
	}
	payload, _ := envelope.DecodeB64Payload()
	if json.Unmarshal(payload, &r) != nil || !semver.IsValid(r.Version) || r.Digest.Validate() != nil {
		return r, false, errors.New("the release is malformed")
	}
	signature, _ := base64.StdEncoding.DecodeString(envelope.Signatures[0].Sig)
	return r, slices.ContainsFunc(trusted,
		func(key keys.Public) bool { return key.Verifies(dsse.PAE(payloadType, payload), signature) }), nil
}
