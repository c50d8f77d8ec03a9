// Package attest produces evidence: it signs statements, and keeps them with the runner's log.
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
	"github.com/ingot-ci/ingot/job"
)

// Seal signs a statement, and returns its envelope as one line.
func Seal(key *signing.Key, payload []byte) ([]byte, error) {
	signature, err := key.Sign(dsse.PAE(evidence.PayloadType, payload))
	if err != nil {
		return nil, err
	}
	envelope, err := json.Marshal(dsse.Envelope{
		PayloadType: evidence.PayloadType, Payload: base64.StdEncoding.EncodeToString(payload),
		Signatures: []dsse.Signature{{KeyID: key.Public().ID(), Sig: base64.StdEncoding.EncodeToString(signature)}},
	})
	return append(envelope, '\n'), err
}

// Runner describes this command, under a name.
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
	Key *signing.Key
	// Trusted holds the other keys whose executions the run may reuse.
	Trusted []keys.Public
	// KeyWith returns a further such key, if there is one of that ID. It may be nil.
	KeyWith   func(id string) []keys.Public
	Blobs     *cas.Store
	Run       string
	Namespace cache.Namespace
	Runner    evidence.Runner
	// Request is called once, after the source has been hashed.
	Request func() (evidence.Request, error)
	// Secrets holds the values that must not appear, even where they were also given as something else.
	Secrets []string
}

// Attestor signs for one run. It is safe for concurrent use.
type Attestor struct {
	Options
	hidden *secret.Patterns
	// opened holds a *signed for each envelope's digest.
	opened sync.Map

	mu       sync.Mutex
	platform string
	images   map[string]digest.Digest
}

// signed is a statement that is the run's own, or that a trusted key has signed.
type signed struct {
	*evidence.Execution
	statement digest.Digest
	signer    keys.Public
	envelope  []byte
}

// New returns an Attestor.
func New(options Options) *Attestor {
	a := &Attestor{Options: options, hidden: secret.Sought(options.Secrets), images: map[string]digest.Digest{}}
	a.Trusted = slices.Concat([]keys.Public{a.Key.Public()}, a.Trusted)
	a.Request = sync.OnceValues(options.Request)
	return a
}

// Begin is called once the source has been hashed, with the platform of the jobs that name none.
func (a *Attestor) Begin(platform string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.platform = platform
	// Whoever asks for the request later gets its error, or its panic, again.
	go func() {
		_ = panics.Catch(func() error {
			_, err := a.Request()
			return err
		})
	}()
}

// Resolved notes what an image's tag stands for in this run.
func (a *Attestor) Resolved(tag string, root digest.Digest) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.images[tag] = root
}

// Reveals reports whether a text holds one of the secrets.
func (a *Attestor) Reveals(text string) bool { return a.hidden.Mask(text) != text }

// masked works on the whole payload, so that no field can be forgotten.
func (a *Attestor) masked(payload []byte, err error) ([]byte, error) {
	payload = []byte(a.hidden.Mask(string(payload)))
	if err == nil && !json.Valid(payload) {
		err = errors.New("the value of a secret is also a part of the statement's format")
	}
	return payload, err
}

func (a *Attestor) open(blob ocispec.Descriptor) (*signed, error) {
	if known, found := a.opened.Load(blob.Digest); found {
		return known.(*signed), nil
	}
	envelope, err := a.Blobs.Get(blob.Digest)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	parsed, err := evidence.ParseEnvelope(envelope)
	if err != nil {
		return nil, err
	}
	s := &signed{statement: digest.FromBytes(parsed.Payload), envelope: envelope}
	trusted := a.Trusted
	if a.KeyWith != nil {
		trusted = slices.Concat(trusted, a.KeyWith(parsed.Claimed()))
	}
	s.signer, err = parsed.Signer(trusted)
	if err != nil {
		return nil, err
	}
	s.Execution, err = evidence.ParseExecution(parsed.Payload)
	if err != nil {
		return nil, err
	}
	a.opened.Store(blob.Digest, s)
	return s, nil
}

// Objection says why the run cannot vouch for a stored result, or is empty. Outside
// the trusted scope, anyone who can write to a cache could pair a genuine statement with other files.
func (a *Attestor) Objection(result *job.Result) string {
	if len(result.Evidence) == 0 {
		return "its result was made without --sign-key, and so has no evidence"
	}
	chain := map[digest.Digest]*signed{}
	for _, blob := range result.Evidence {
		s, err := a.open(blob)
		if err != nil {
			return "the evidence of its result " + err.Error()
		}
		chain[s.statement] = s
	}
	own, _ := a.open(result.Evidence[0])
	fits := own.Status == job.Passed && own.Key == result.Key && sameOutcome(own.Outcome, a.outcomeOf(result))
	for _, s := range chain {
		fits = fits && s.Project == a.Namespace.Project &&
			(s.Scope == string(a.Namespace.Scope) || s.Scope == string(cache.Trusted)) &&
			!slices.ContainsFunc(s.Needs, func(link evidence.Link) bool { return chain[link.Statement] == nil })
	}
	if !fits {
		return "its result does not match its evidence"
	}
	return ""
}
