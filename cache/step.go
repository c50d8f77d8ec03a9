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

// Step records the execution of a step that passed. BuildKit caches the
// step's filesystem under the execution's name, and is asked for it only
// through this record. So a step that is reused has its log and its true age,
// and one whose record is replaced can never come back.
type Step struct {
	Execution job.Execution  `json:"execution"`
	Result    job.StepResult `json:"result"`
	// Env and Outputs are what it wrote to $INGOT_ENV and $INGOT_OUTPUT.
	Env     map[string]string `json:"env,omitempty"`
	Outputs map[string]string `json:"outputs,omitempty"`
	// Secrets is the Fingerprint of the values that it had.
	Secrets string `json:"secrets,omitempty"`
	// Filesystem is what it left, if it executed on another machine.
	Filesystem *job.Image `json:"filesystem,omitempty"`
}

// Blobs returns the blobs that the record refers to.
func (s *Step) Blobs() []ocispec.Descriptor {
	return (&job.Result{Steps: []job.StepResult{s.Result}, Image: s.Filesystem}).Blobs()
}

// IsReusableFor reports whether the record is of an execution that a step may reuse.
func (s *Step) IsReusableFor(step *job.Step) bool {
	hasPassed := s.Execution != "" && s.Result.Status == job.Passed
	return hasPassed && step.OnlyDownloaded(s.Result) && !step.Expired(s.Result, time.Now())
}

// revocation is the name of the last RevokeStep, or empty.
func (c *Cache) revocation(key job.Key) string {
	name, _ := c.revocations.Get(c.namespace.Name(string(key)))
	return name
}

func (c *Cache) stepName(host string, key job.Key) string {
	return c.namespace.Name(host, string(key)+c.revocation(key))
}

// RevokeStep drops a step's records of all hosts.
func (c *Cache) RevokeStep(key job.Key) error {
	return c.revocations.Set(c.namespace.Name(string(key)), rand.Text())
}

// LookupStep returns the execution that can stand in for a step on a host.
func (c *Cache) LookupStep(host string, key job.Key, step *job.Step) (Step, bool) {
	record, found := c.steps.Get(c.stepName(host, key))
	if !found || !record.IsReusableFor(step) {
		return Step{}, false
	}
	record.Result.Name = step.Name
	record.Result.Cached = true
	return record, c.store.Keep(record.Blobs()...)
}

// SaveStep records the execution of a step that passed.
func (c *Cache) SaveStep(host string, key job.Key, record Step) error {
	return c.steps.Set(c.stepName(host, key), record)
}

// ForgetStep drops a step's record before the step is executed again.
func (c *Cache) ForgetStep(host string, key job.Key) error {
	return c.steps.Set(c.stepName(host, key), Step{})
}

// SaveConnections notes whom a step reached that is not to be reused for that.
func (c *Cache) SaveConnections(host string, key job.Key, reached []job.Host) error {
	return c.steps.Set(c.stepName(host, key), Step{Result: job.StepResult{Reached: reached}})
}

// Connects reports whether a step's last execution on a host did more than download, as its next then will.
func (c *Cache) Connects(host string, key job.Key, step *job.Step) bool {
	record, _ := c.steps.Get(c.stepName(host, key))
	return !step.OnlyDownloaded(record.Result)
}

// IsStepForgotten reports whether a step's last execution on a host left no record, or the step was ever revoked.
func (c *Cache) IsStepForgotten(host string, key job.Key) bool {
	record, found := c.steps.Get(c.stepName(host, key))
	return found && record.Execution == "" || c.revocation(key) != ""
}

// Writer returns what a step last wrote to its cache mounts.
func (c *Cache) Writer(step string) (written digest.Digest, known bool) {
	return c.writers.Get(c.namespace.Name(step))
}

// SetWriter notes what a step is about to write to its cache mounts.
func (c *Cache) SetWriter(step string, written digest.Digest) error {
	return c.writers.Set(c.namespace.Name(step), written)
}

// Fingerprint tells whether secrets have the values that they had. A step's
// filesystem may hold the old ones, which a later step would print unmasked.
func (c *Cache) Fingerprint(values []string) (string, error) {
	if len(values) == 0 {
		return "", nil
	}
	// If this key is ever lost, steps merely run again.
	key, err := c.Generation("fingerprint", 0, false)
	mac := hmac.New(sha256.New, []byte(key.Name))
	_, _ = fmt.Fprintf(mac, "%q", values)
	return hex.EncodeToString(mac.Sum(nil)), err
}

// Generation is a random name that lasts until it is renewed. It stands in for
// step records where BuildKit's Dockerfile frontend makes the steps.
type Generation struct {
	Name  string    `json:"name"`
	Began time.Time `json:"began"`
}

// Generation returns the current generation of a subject. It starts a new one
// if asked to, or if the current one is older than maxAge, unless that is 0.
func (c *Cache) Generation(subject string, maxAge time.Duration, renew bool) (Generation, error) {
	table := cas.NewTable[Generation](c.store, "generation.v1")
	key := c.namespace.Name(subject)
	current, found := table.Get(key)
	if expired := (&job.Step{MaxAge: maxAge}).Expired(job.StepResult{Started: current.Began}, time.Now()); found &&
		!renew && !expired {
		return current, nil
	}
	current = Generation{Name: rand.Text(), Began: time.Now()}
	return current, table.Set(key, current)
}
