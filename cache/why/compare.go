package why

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// shownDigestLength is how much of an image's digest a reason shows.
const shownDigestLength = len("sha256:") + 12

// comparison collects how a job differs from an earlier description of it. Its reasons name what has changed, and
// never give a value, which may be private.
type comparison struct {
	blobs   *cas.Store
	earlier *Description
	now     Question
	reasons []string
	// distance counts the differences, including those that one reason sums up.
	distance int
}

func compare(blobs *cas.Store, earlier *Description, now Question) *comparison {
	c := &comparison{blobs: blobs, earlier: earlier, now: now}
	for _, key := range differingKeys(earlier.Spec.Sandbox, now.Spec.Sandbox) {
		c.addReason("setting changed: %s", key)
	}
	for _, pair := range alignSteps(earlier, now.Description) {
		c.compareStep(pair)
	}
	c.compareServices()
	for _, key := range differingKeys(ownFields(earlier.Spec), ownFields(now.Spec)) {
		c.addReason("setting changed: %s", key)
	}
	c.compareInputs()
	c.compareArtifacts()

	if c.distance > 0 || len(now.Pending) > 0 {
		return c
	}
	// The keys differ although nothing else does, for one of two reasons.
	if earlier.hasOlderKey {
		c.addReason("its result is from an earlier release of Ingot, whose keys did not cover as much")
	} else {
		c.addReason("the same files reach its steps in another order")
	}
	return c
}

// ownFields returns a copy of a Spec without its sandbox and its steps.
func ownFields(spec *job.Spec) job.Spec {
	fields := *spec
	fields.Sandbox = job.Sandbox{}
	fields.Steps = nil
	return fields
}

// addReason adds a reason, unless the comparison has it already.
func (c *comparison) addReason(format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	if !slices.Contains(c.reasons, reason) {
		c.reasons = append(c.reasons, reason)
		c.distance++
	}
}

// fieldsWithOwnReasons holds the JSON fields of a step whose changes get a more exact reason than the field's name.
var fieldsWithOwnReasons = []string{
	"source", "history", "git_index", "folders", "artifacts", "services", "run", "image", "env", "secrets", "build",
}

func (c *comparison) compareStep(pair stepPair) {
	if pair.before == noStep {
		c.addReason("step added: %s", c.now.Steps[pair.after])
		return
	}
	if pair.after == noStep {
		c.addReason("step removed: %s", c.earlier.Steps[pair.before])
		return
	}

	before := c.earlier.Spec.Steps[pair.before]
	after := c.now.Spec.Steps[pair.after]
	name := c.now.Steps[pair.after]
	if after.Skip && !before.Skip {
		c.addReason("step is now skipped: %s", name)
		return
	}
	if before.Skip && !after.Skip {
		c.addReason("step is no longer skipped: %s", name)
		return
	}

	if before.Run != after.Run {
		c.addReason("step changed: %s", name)
	}
	c.compareImage(before.Image, after.Image)
	c.compareNamed("variable", before.Env, after.Env)
	secretName := func(secret job.Secret) string { return secret.Name }
	c.compareNamed("secret", encodeByName(before.Secrets, secretName), encodeByName(after.Secrets, secretName))
	if before.Build != nil && after.Build != nil {
		c.compareBuild(name, *before.Build, *after.Build)
	}

	// A description with an older key lacks the field OwnInputs.
	if c.earlier.hasOlderKey {
		before.OwnInputs = after.OwnInputs
	}
	// The field Own follows from the variables and secrets, so a change in those has explained it.
	if !maps.Equal(before.Env, after.Env) || !slices.Equal(before.Secrets, after.Secrets) {
		before.Own = after.Own
	}
	c.addStepSettings(name, differingKeys(before, after, fieldsWithOwnReasons...))
}

// addStepSettings adds one reason for all of a step's pipeline keys that have changed.
func (c *comparison) addStepSettings(step string, keys []string) {
	if len(keys) > 0 {
		c.addReason("step changed: %s (%s)", step, strings.Join(keys, ", "))
	}
}

func (c *comparison) compareBuild(step string, before, after job.Build) {
	if !bytes.Equal(before.Dockerfile, after.Dockerfile) {
		c.addReason("Dockerfile changed: %s", after.File)
	}
	c.compareNamed("build argument", before.Args, after.Args)

	for _, base := range after.Bases {
		i := slices.IndexFunc(before.Bases, func(earlier job.Base) bool {
			return earlier.Name == base.Name && earlier.Platform == base.Platform
		})
		if i < 0 {
			c.addReason("image added: %s for %s", base.Name, base.Platform)
			continue
		}
		c.compareImage(before.Bases[i].Image, base.Image)
	}
	c.addStepSettings(step, differingKeys(before, after, "dockerfile", "args", "bases"))
}

func (c *comparison) compareImage(before, after digest.Digest) {
	if before == after || before == "" || after == "" {
		return
	}
	nameBefore := c.earlier.Images[before]
	nameAfter := c.now.Images[after]
	if nameBefore == nameAfter {
		c.addReason("image changed: %s, from %s to %s", nameAfter, shorten(before), shorten(after))
		return
	}
	c.addReason("image changed: from %s (%s) to %s (%s)", nameBefore, shorten(before), nameAfter, shorten(after))
}

func shorten(image digest.Digest) string { return fmt.Sprintf("%.*s", shownDigestLength, image) }

func (c *comparison) compareServices() {
	before := servicesOf(c.earlier.Spec)
	after := servicesOf(c.now.Spec)
	for _, service := range after {
		i := slices.IndexFunc(before, func(earlier job.Service) bool { return earlier.Name == service.Name })
		if i >= 0 {
			c.compareImage(before[i].Image, service.Image)
		}
	}
	serviceName := func(service job.Service) string { return service.Name }
	c.compareNamed("service", encodeByName(before, serviceName), encodeByName(after, serviceName))
}

func servicesOf(spec *job.Spec) []job.Service {
	var services []job.Service
	for i := range spec.Steps {
		services = append(services, spec.Steps[i].Services...)
	}
	return services
}

// compareNamed adds a reason for each item of the given kind that was added, was removed, or has another value.
func (c *comparison) compareNamed(kind string, before, after map[string]string) {
	for _, name := range allKeys(before, after) {
		valueBefore, existed := before[name]
		valueAfter, exists := after[name]
		if valueBefore != valueAfter || existed != exists {
			c.addReason("%s %s: %s", kind, changeVerb(existed, exists), name)
		}
	}
}

// changeVerb returns the word for what has happened to something that differs.
func changeVerb(existed, exists bool) string {
	switch {
	case !existed:
		return "added"
	case !exists:
		return "removed"
	}
	return "changed"
}

// encodeByName returns the JSON of the items under their names. The JSON of items that share a name is joined.
func encodeByName[T any](items []T, nameOf func(T) string) map[string]string {
	encoded := map[string]string{}
	for _, item := range items {
		data, _ := json.Marshal(item)
		encoded[nameOf(item)] += string(data)
	}
	return encoded
}

// allKeys returns, sorted, the keys that are in either of two maps.
func allKeys[V any](first, second map[string]V) []string {
	keys := slices.Collect(maps.Keys(first))
	keys = slices.AppendSeq(keys, maps.Keys(second))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// pipelineKeys maps a JSON field of a Spec to what the user has written in the pipeline, where the two differ.
var pipelineKeys = map[string]string{
	"allow_failure": "allow-failure",
	"always_runs":   "reuse",
	"file":          "dockerfile",
	"generated":     "context",
	"ignore":        ".dockerignore",
	"keeps_layers":  "concurrency",
	"memory":        "resources",
	"milli_cpu":     "resources",
	"no_network":    "network",
	"own":           "env",
	"own_inputs":    "inputs",
	"runs_on":       "runs-on",
}

// differingKeys returns the pipeline keys behind the fields in which two parts of a Spec differ, except for the ignored
// fields. It compares the JSON, which is what a job's key hashes, so no new field can go unexplained.
func differingKeys[T any](before, after T, ignored ...string) []string {
	fieldsBefore := jsonFields(before)
	fieldsAfter := jsonFields(after)
	var keys []string
	for _, field := range allKeys(fieldsBefore, fieldsAfter) {
		if slices.Contains(ignored, field) || bytes.Equal(fieldsBefore[field], fieldsAfter[field]) {
			continue
		}
		key := cmp.Or(pipelineKeys[field], field)
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func jsonFields[T any](value T) map[string]json.RawMessage {
	data, _ := json.Marshal(value)
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(data, &fields)
	return fields
}
