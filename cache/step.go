package cache

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Step records an execution of a step that has passed.
//
// BuildKit caches the step's filesystem under the execution's random name, and a runner learns that name only from
// this record. So a reused step always has its own log and its true age, and once the record is replaced, the old
// filesystem can never be reused.
type Step struct {
	Execution job.Execution  `json:"execution"`
	Result    job.StepResult `json:"result"`
	// Env and Outputs hold what the step wrote to $INGOT_ENV and $INGOT_OUTPUT.
	Env     map[string]string `json:"env,omitempty"`
	Outputs map[string]string `json:"outputs,omitempty"`
	// Secrets is the Fingerprint of the values of the step's secrets.
	Secrets string `json:"secrets,omitempty"`
	// Filesystem is the step's filesystem as an image. It is set only if the step executed on another machine.
	Filesystem *job.Image `json:"filesystem,omitempty"`
}

// Blobs returns the blobs that the record refers to.
func (s *Step) Blobs() []ocispec.Descriptor {
	asResult := job.Result{Steps: []job.StepResult{s.Result}, Image: s.Filesystem}
	return asResult.Blobs()
}

// IsReusableFor reports whether a step with the record's key may reuse the execution, by the rules that are in no key.
func (s *Step) IsReusableFor(step *job.Step) bool {
	hasPassed := s.Execution != "" && s.Result.Status == job.Passed
	return hasPassed && step.OnlyDownloaded(s.Result) && !step.Expired(s.Result, time.Now())
}

// revocation returns the random text that RevokeStep has last stored for a key, or "" if the key was never revoked.
func (c *Cache) revocation(key job.Key) string {
	text, _ := c.revocations.Get(c.nameOf(key))
	return text
}

// stepName returns the name of a step's record. Each host has records of its own, as each has its own filesystems.
// The name includes the latest revocation, so revoking a key hides its records on all hosts at once.
func (c *Cache) stepName(host string, key job.Key) string {
	return c.namespace.Name(host, string(key)+c.revocation(key))
}

// RevokeStep invalidates a step's records on all hosts, as after a failure. ForgetStep affects only one host.
func (c *Cache) RevokeStep(key job.Key) error {
	return c.revocations.Set(c.nameOf(key), rand.Text())
}

// LookupStep returns the execution on a host that a step may reuse, under the step's present name. It reports false
// if there is none, or if one of the execution's blobs is gone.
func (c *Cache) LookupStep(host string, key job.Key, step *job.Step) (Step, bool) {
	record, found := c.steps.Get(c.stepName(host, key))
	if !found || !record.IsReusableFor(step) {
		return Step{}, false
	}
	record.Result.Name = step.Name
	record.Result.Cached = true
	return record, c.store.Keep(record.Blobs()...)
}

// SaveStep records an execution of a step that has passed.
func (c *Cache) SaveStep(host string, key job.Key, record Step) error {
	return c.steps.Set(c.stepName(host, key), record)
}

// ForgetStep drops a step's record on one host. A runner calls it before it executes the step again.
func (c *Cache) ForgetStep(host string, key job.Key) error {
	return c.steps.Set(c.stepName(host, key), Step{})
}

// SaveConnections replaces a step's record with the outside hosts that the step has reached. It is for an execution
// that those connections keep from being reused.
func (c *Cache) SaveConnections(host string, key job.Key, reached []job.Host) error {
	return c.steps.Set(c.stepName(host, key), Step{Result: job.StepResult{Reached: reached}})
}

// Connects reports whether a step's last execution on a host connected to the outside for more than a download.
// If so, its next execution is likely to do the same, and no other job will be able to reuse that.
func (c *Cache) Connects(host string, key job.Key, step *job.Step) bool {
	record, _ := c.steps.Get(c.stepName(host, key))
	return !step.OnlyDownloaded(record.Result)
}

// IsStepForgotten reports whether a step's last execution on a host has left nothing to reuse, or the step was ever
// revoked. An older execution of such a step must not come back from a shared cache.
func (c *Cache) IsStepForgotten(host string, key job.Key) bool {
	record, found := c.steps.Get(c.stepName(host, key))
	if found && record.Execution == "" {
		return true
	}
	return c.revocation(key) != ""
}

// Writer returns the digest that SetWriter has last stored under a name.
func (c *Cache) Writer(name string) (written digest.Digest, known bool) {
	return c.writers.Get(c.namespace.Name(name))
}

// SetWriter stores a digest of what a step is about to write to its cache mounts. A reused step writes nothing, so a
// runner reuses such a step only while its execution is the last that has written there.
func (c *Cache) SetWriter(name string, written digest.Digest) error {
	return c.writers.Set(c.namespace.Name(name), written)
}

// Fingerprint returns a text that changes when the value of a secret does, and that reveals no value. A step is not
// reused with other values, as its filesystem may hold the old ones, which a later step would print unmasked.
func (c *Cache) Fingerprint(values []string) (string, error) {
	if len(values) == 0 {
		return "", nil
	}
	// If the store ever loses this key, steps with secrets merely execute again.
	key, err := c.Generation("fingerprint", 0, false)
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, []byte(key.Name))
	_, _ = fmt.Fprintf(mac, "%q", values)
	return hex.EncodeToString(mac.Sum(nil)), nil
}

// Generation is a random name that lasts until it is renewed.
//
// An image build has no step records, as BuildKit's Dockerfile frontend makes its steps. A generation's name goes into
// BuildKit's cache keys instead, so renewing it leaves the build's old layers behind.
type Generation struct {
	Name  string    `json:"name"`
	Began time.Time `json:"began"`
}

// Generation returns the current generation of a subject. It starts a new one if there is none, if renew is true, or
// if the current one is older than maxAge. A maxAge of 0 sets no limit.
func (c *Cache) Generation(subject string, maxAge time.Duration, renew bool) (Generation, error) {
	table := cas.NewTable[Generation](c.store, "generation.v1")
	name := c.namespace.Name(subject)
	current, found := table.Get(name)
	if found && !renew && !current.isOlderThan(maxAge) {
		return current, nil
	}
	current = Generation{Name: rand.Text(), Began: time.Now()}
	return current, table.Set(name, current)
}

// isOlderThan applies the rule by which a step expires.
func (g Generation) isOlderThan(maxAge time.Duration) bool {
	step := job.Step{MaxAge: maxAge}
	return step.Expired(job.StepResult{Started: g.Began}, time.Now())
}
