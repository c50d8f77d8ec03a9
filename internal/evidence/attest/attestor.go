// Package attest produces evidence. It signs a statement for each execution of a job and for each run, and keeps
// the statements on disk with a log of the runs.
package attest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// Sign signs a statement, and returns its envelope as one line of JSON.
func Sign(key *signing.Key, payload []byte) ([]byte, error) {
	signature, err := key.Sign(dsse.PAE(evidence.PayloadType, payload))
	if err != nil {
		return nil, err
	}
	envelope, err := json.Marshal(dsse.Envelope{
		PayloadType: evidence.PayloadType,
		Payload:     base64.StdEncoding.EncodeToString(payload),
		Signatures:  []dsse.Signature{{KeyID: key.Public().ID(), Sig: base64.StdEncoding.EncodeToString(signature)}},
	})
	if err != nil {
		return nil, err
	}
	return append(envelope, '\n'), nil
}

// Runner describes this process as statements record it: its name, its key, its settings and its version.
func Runner(name string, key *signing.Key, config home.Config) evidence.Runner {
	settings, _ := json.Marshal(config)
	return evidence.Runner{
		Name:   name,
		Key:    key.Public().ID(),
		Config: digest.FromBytes(settings),
		Ingot:  version.Release(),
	}
}

// Options describes a run that is signed.
type Options struct {
	// Key signs the run's statements.
	Key *signing.Key
	// Trusted holds the other keys whose executions the run may reuse.
	Trusted []keys.Public
	// KeysByID looks up further trusted keys by their ID. It may be nil.
	KeysByID func(id string) []keys.Public
	// Blobs holds the files of results, and receives the signed envelopes.
	Blobs *cas.Store
	// Run is the run's ID.
	Run       string
	Namespace cache.Namespace
	Runner    evidence.Runner
	// Request describes what the run was asked to do. It is called once, after the source has been hashed.
	Request func() (evidence.Request, error)
	// Secrets holds the values that no statement may contain, even where a value was also given as a plain variable.
	Secrets []string
}

// Attestor signs the statements of one run. It is safe for concurrent use.
type Attestor struct {
	Options
	secretPatterns *secret.Patterns
	// verified maps the digest of an envelope to its *signedExecution.
	verified sync.Map

	// mu guards the fields below.
	mu       sync.Mutex
	platform string
	images   map[string]digest.Digest
}

// signedExecution is the statement of an execution that this run or a trusted key has signed.
type signedExecution struct {
	*evidence.Execution
	statement digest.Digest
	signer    keys.Public
	envelope  []byte
}

// New returns an Attestor, which trusts its own key besides options.Trusted.
func New(options Options) *Attestor {
	a := &Attestor{
		Options:        options,
		secretPatterns: secret.ForFiles(options.Secrets),
		images:         map[string]digest.Digest{},
	}
	a.Trusted = slices.Concat([]keys.Public{a.Key.Public()}, a.Trusted)
	a.Request = sync.OnceValues(options.Request)
	return a
}

// Begin records the platform of the jobs that name none, and starts to compute the request in the background. Call
// it once the source has been hashed.
func (a *Attestor) Begin(platform string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.platform = platform
	// An error or a panic can be dropped here, as each later call of Request repeats it.
	go func() {
		_ = panics.Catch(func() error {
			_, err := a.Request()
			return err
		})
	}()
}

// RecordImage records the digest that an image's tag resolves to in this run.
func (a *Attestor) RecordImage(tag string, root digest.Digest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.images[tag] = root
}

// ContainsSecret reports whether a text contains one of the run's secrets.
func (a *Attestor) ContainsSecret(text string) bool { return a.secretPatterns.Mask(text) != text }

// maskedPayload encodes a statement, and masks the secrets in it. It masks the whole payload, so that no field can
// be forgotten.
func (a *Attestor) maskedPayload(statement interface{ Payload() ([]byte, error) }) ([]byte, error) {
	payload, err := statement.Payload()
	if err != nil {
		return nil, err
	}
	payload = []byte(a.secretPatterns.Mask(string(payload)))
	if !json.Valid(payload) {
		return nil, errors.New("the value of a secret is also a part of the statement's format")
	}
	return payload, nil
}

// openEnvelope reads the statement of an execution from the blobs, and verifies that a trusted key has signed it.
// Its errors have no subject, so that the caller can put one before them.
func (a *Attestor) openEnvelope(blob ocispec.Descriptor) (*signedExecution, error) {
	if known, found := a.verified.Load(blob.Digest); found {
		return known.(*signedExecution), nil
	}
	data, err := a.Blobs.Get(blob.Digest)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	envelope, err := evidence.ParseEnvelope(data)
	if err != nil {
		return nil, err
	}

	trusted := a.Trusted
	if a.KeysByID != nil {
		trusted = slices.Concat(trusted, a.KeysByID(envelope.Claimed()))
	}
	signer, err := envelope.Signer(trusted)
	if err != nil {
		return nil, err
	}
	execution, err := evidence.ParseExecution(envelope.Payload)
	if err != nil {
		return nil, err
	}

	signed := &signedExecution{
		Execution: execution,
		statement: digest.FromBytes(envelope.Payload),
		signer:    signer,
		envelope:  data,
	}
	a.verified.Store(blob.Digest, signed)
	return signed, nil
}
