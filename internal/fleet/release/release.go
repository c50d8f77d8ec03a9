// Package release signs and checks the claim that a binary is a certain version of ingot. Agents update themselves
// only to a binary with such a claim.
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

// payloadType is part of what is signed, so a job's statement cannot pass for a release, even under the same key.
const payloadType = "application/vnd.ingot.release.v1+json"

// Release describes one binary.
type Release struct {
	Version string `json:"version"`
	// Platform is the system and the architecture, such as linux/amd64.
	Platform string        `json:"platform"`
	Digest   digest.Digest `json:"digest"`
	Size     int64         `json:"size"`
}

// IsNewer reports whether one version is newer than another. A version that is not semantic counts as older than every
// semantic version.
func IsNewer(version, than string) bool { return semver.Compare(version, than) > 0 }

// Sign returns the release in a signed DSSE envelope.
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
		PayloadType: payloadType,
		Payload:     base64.StdEncoding.EncodeToString(payload),
		Signatures:  []dsse.Signature{{KeyID: key.Public().ID(), Sig: base64.StdEncoding.EncodeToString(signature)}},
	})
}

// Open returns the release in an envelope, and whether one of the trusted keys has signed it.
func Open(data []byte, trusted []keys.Public) (release Release, signed bool, err error) {
	var envelope dsse.Envelope
	err = json.Unmarshal(data, &envelope)
	if err != nil || envelope.PayloadType != payloadType || len(envelope.Signatures) != 1 {
		return Release{}, false, errors.New("it is no envelope of a release")
	}

	payload, _ := envelope.DecodeB64Payload()
	err = json.Unmarshal(payload, &release)
	if err != nil || !semver.IsValid(release.Version) || release.Digest.Validate() != nil {
		return Release{}, false, errors.New("the release is malformed")
	}

	message := dsse.PAE(payloadType, payload)
	signature, _ := base64.StdEncoding.DecodeString(envelope.Signatures[0].Sig)
	signed = slices.ContainsFunc(trusted, func(key keys.Public) bool { return key.Verifies(message, signature) })
	return release, signed, nil
}
