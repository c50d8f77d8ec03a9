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

// comparison collects how a job differs from an earlier description. It names
// what changed but never a value, which may be private.
type comparison struct {
	blobs   *cas.Store
	earlier *Description
	now     Question
	reasons []string
	// distance counts the differences, with those that reasons sums up.
	distance int
}

func compare(blobs *cas.Store, earlier *Description, now Question) *comparison {
	c := &comparison{blobs: blobs, earlier: earlier, now: now}
	before := *earlier.Spec
	after := *now.Spec
	for _, key := range differingKeys(before.Sandbox, after.Sandbox) {
		c.say("setting changed: %s", key)
	}
	for _, pair := range align(earlier, now.Description) {
		c.step(pair[0], pair[1])
	}
	c.services()
	before.Steps = nil
	after.Steps = nil
	before.Sandbox = after.Sandbox
	for _, key := range differingKeys(before, after) {
		c.say("setting changed: %s", key)
	}
	c.inputs()
	c.artifacts()
	switch {
	case c.distance > 0 || len(now.Pending) > 0:
	case earlier.hasOlderKey:
		c.say("its result is from an earlier release of Ingot, whose keys did not cover as much")
	default:
		c.say("the same files reach its steps in another order")
	}
	return c
}

func (c *comparison) say(format string, args ...any) {
	if reason := fmt.Sprintf(format, args...); !slices.Contains(c.reasons, reason) {
		c.reasons = append(c.reasons, reason)
		c.distance = c.distance + 1
	}
}

// align pairs the indexes of the steps that are the same step, in order. A step without a partner has -1.
func align(earlier, now *Description) (pairs [][2]int) {
	before := earlier.Spec.Steps
	after := now.Spec.Steps
	alike := func(i, k int) bool {
		return earlier.Steps[i] == now.Steps[k] || before[i].Run != "" && before[i].Run == after[k].Run
	}
	// common[i][k] is the most steps that before[i:] and after[k:] can share.
	common := make([][]int, len(before)+1)
	for i := len(before); i >= 0; i-- {
		common[i] = make([]int, len(after)+1)
		for k := len(after) - 1; k >= 0 && i < len(before); k-- {
			common[i][k] = max(common[i+1][k], common[i][k+1])
			if alike(i, k) {
				common[i][k] = common[i+1][k+1] + 1
			}
		}
	}
	for i, k := 0, 0; i < len(before) || k < len(after); {
		switch {
		case i < len(before) && k < len(after) && (alike(i, k) || common[i+1][k+1] == common[i][k]):
			pairs = append(pairs, [2]int{i, k})
			i = i + 1
			k = k + 1
		case k == len(after) || i < len(before) && common[i+1][k] == common[i][k]:
			pairs = append(pairs, [2]int{i, -1})
			i = i + 1
		default:
			pairs = append(pairs, [2]int{-1, k})
			k = k + 1
		}
	}
	return pairs
}

func (c *comparison) step(i, k int) {
	if i < 0 {
		c.say("step added: %s", c.now.Steps[k])
		return
	} else if k < 0 {
		c.say("step removed: %s", c.earlier.Steps[i])
		return
	}
	before := c.earlier.Spec.Steps[i]
	after := c.now.Spec.Steps[k]
	name := c.now.Steps[k]
	switch {
	case before.Skip != after.Skip && after.Skip:
		c.say("step is now skipped: %s", name)
		return
	case before.Skip != after.Skip:
		c.say("step is no longer skipped: %s", name)
		return
	case before.Run != after.Run:
		c.say("step changed: %s", name)
	}
	c.image(before.Image, after.Image)
	c.named("variable", before.Env, after.Env)
	c.named("secret", byName(before.Secrets, secretName), byName(after.Secrets, secretName))
	if before.Build != nil && after.Build != nil {
		c.build(name, *before.Build, *after.Build)
	}
	// An older description does not say.
	if c.earlier.hasOlderKey {
		before.OwnInputs = after.OwnInputs
	}
	// Own follows from those.
	if !maps.Equal(before.Env, after.Env) || !slices.Equal(before.Secrets, after.Secrets) {
		before.Own = after.Own
	}
	explainedElsewhere := []string{
		"source", "history", "git_index", "folders", "artifacts", "services", "run", "image", "env", "secrets", "build",
	}
	c.settings(name, differingKeys(before, after, explainedElsewhere...))
}

func (c *comparison) settings(step string, keys []string) {
	if len(keys) > 0 {
		c.say("step changed: %s (%s)", step, strings.Join(keys, ", "))
	}
}

func (c *comparison) build(step string, before, after job.Build) {
	if !bytes.Equal(before.Dockerfile, after.Dockerfile) {
		c.say("Dockerfile changed: %s", after.File)
	}
	c.named("build argument", before.Args, after.Args)
	for _, base := range after.Bases {
		if i := slices.IndexFunc(before.Bases, func(b job.Base) bool { return b.Name == base.Name && b.Platform == base.Platform }); i >= 0 {
			c.image(before.Bases[i].Image, base.Image)
		} else {
			c.say("image added: %s for %s", base.Name, base.Platform)
		}
	}
	c.settings(step, differingKeys(before, after, "dockerfile", "args", "bases"))
}

func (c *comparison) image(before, after digest.Digest) {
	if before == after || before == "" || after == "" {
		return
	}
	const shown = len("sha256:") + 12
	if was, is := c.earlier.Images[before], c.now.Images[after]; was == is {
		c.say("image changed: %s, from %.*s to %.*s", is, shown, before, shown, after)
	} else {
		c.say("image changed: from %s (%.*s) to %s (%.*s)", was, shown, before, is, shown, after)
	}
}

func (c *comparison) services() {
	of := func(step *job.Step) []job.Service { return step.Services }
	before := gather(c.earlier.Spec, of)
	after := gather(c.now.Spec, of)
	for _, service := range after {
		if i := slices.IndexFunc(before, func(s job.Service) bool { return s.Name == service.Name }); i >= 0 {
			c.image(before[i].Image, service.Image)
		}
	}
	name := func(s job.Service) string { return s.Name }
	c.named("service", byName(before, name), byName(after, name))
}

// named reports on things that have a name and a value.
func (c *comparison) named(kind string, before, after map[string]string) {
	for _, name := range keysOf(before, after) {
		was, existed := before[name]
		if is, exists := after[name]; was != is || existed != exists {
			c.say("%s %s: %s", kind, verb(existed, exists), name)
		}
	}
}

func verb(existed, exists bool) string {
	switch {
	case !existed:
		return "added"
	case !exists:
		return "removed"
	}
	return "changed"
}

func secretName(s job.Secret) string { return s.Name }

func byName[T any](items []T, name func(T) string) map[string]string {
	values := map[string]string{}
	for _, item := range items {
		data, _ := json.Marshal(item)
		values[name(item)] += string(data)
	}
	return values
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// pipelineKeys holds the fields of a Spec that a pipeline spells otherwise.
var pipelineKeys = map[string]string{
	"no_network": "network", "milli_cpu": "resources", "memory": "resources", "allow_failure": "allow-failure",
	"runs_on": "runs-on", "own_inputs": "inputs", "keeps_layers": "concurrency",
	"always_runs": "reuse", "own": "env", "file": "dockerfile", "generated": "context", "ignore": ".dockerignore",
}

// differingKeys compares what a key hashes, so that no new field can go unexplained.
func differingKeys[T any](before, after T, except ...string) (keys []string) {
	fields := func(value T) (fields map[string]json.RawMessage) {
		data, _ := json.Marshal(value)
		_ = json.Unmarshal(data, &fields)
		return fields
	}
	was := fields(before)
	is := fields(after)
	for _, field := range keysOf(was, is) {
		if key := cmp.Or(pipelineKeys[field], field); !bytes.Equal(was[field], is[field]) &&
			!slices.Contains(except, field) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
