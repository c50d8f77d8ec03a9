package pipeline

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/containerd/platforms"
	"github.com/distribution/reference"

	// The reference package accepts only digests whose hash is linked in.
	_ "crypto/sha256"
)

const defaultTimeout = time.Hour

// A job's name becomes a folder under -o, and an argument on the command line.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:-]*$`)

// jobDraft is a job before its steps inherit from it.
type jobDraft struct {
	Job
	settings
	steps []stepDraft
}

var jobShape = shape[jobDraft]{
	name:       "a job",
	extensions: true,
	fields: append([]field[jobDraft]{
		{"image", func(d *decoder, n *node, j *jobDraft) { j.Image = d.image(n) }},
		{"run", func(d *decoder, n *node, j *jobDraft) {
			j.steps = []stepDraft{{Step: Step{Run: d.script(n), Pos: n.pos}}}
		}},
		{"steps", func(d *decoder, n *node, j *jobDraft) { j.steps = d.steps(n) }},
		{"needs", func(d *decoder, n *node, j *jobDraft) { j.Needs = d.needs(n) }},
		{"inputs", func(d *decoder, n *node, j *jobDraft) { j.Inputs = d.globs(n, "inputs") }},
		{"artifacts", func(d *decoder, n *node, j *jobDraft) { j.Artifacts = d.globs(n, "artifacts") }},
		{"reports", func(d *decoder, n *node, j *jobDraft) { reportsShape.decode(d, n, &j.Reports) }},
		{"caches", func(d *decoder, n *node, j *jobDraft) { j.Caches = d.caches(n) }},
		{"env", func(d *decoder, n *node, j *jobDraft) { j.Env = d.env(n) }},
		{"timeout", func(d *decoder, n *node, j *jobDraft) { j.Timeout = d.duration(n, "timeout") }},
		{"network", func(d *decoder, n *node, j *jobDraft) {
			j.NoNetwork = d.choice(n, "network", "default", "none") == "none"
		}},
		{"platform", func(d *decoder, n *node, j *jobDraft) { j.Platform = d.platform(n) }},
	}, settingFields(func(j *jobDraft) *settings { return &j.settings })...),
	reserved: []string{
		"build", "before", "after", "uses", "with", "if", "when", "manual", "matrix", "stage", "ssh", "id-tokens", "git",
		"services", "retries", "allow-failure", "runs-on", "resources", "devices", "privileged", "concurrency", "environment",
	},
}

// bodyKeys replace one another in inheritance.
var bodyKeys = []string{"run", "steps"}

// extend lays a job's own keys over those that it inherits.
func (d *decoder) extend(base, own *node) *node {
	var body *node
	for _, p := range own.pairs {
		if !slices.Contains(bodyKeys, p.key.text) || p.value.kind == nullNode {
			continue
		}
		if body != nil {
			d.fail(p.key.pos, fmt.Sprintf("a job has either %s or %s, not both", body.text, p.key.text), "keep one, and move the other's commands into it")
		}
		body = p.key
	}
	if body != nil {
		base = base.without(bodyKeys...)
	}
	return overlay(base, own)
}

func (d *decoder) name(n *node, what string) string {
	const maxLength = 100
	if !plainName.MatchString(n.text) || len(n.text) > maxLength {
		d.fail(n.pos, fmt.Sprintf("%q cannot be %s", label(n.text), what),
			fmt.Sprintf("use up to %d letters, digits and _ . : -, and start with a letter, a digit or _", maxLength))
	}
	return n.text
}

// job decodes a job's body, in which inheritance is already applied.
func (d *decoder) job(key, body *node, env []Variable) *Job {
	var draft jobDraft
	draft.Name = d.name(key, "a job's name")
	draft.Pos = key.pos
	jobShape.decode(d, body, &draft)

	// An unknown key is probably the one that seems to be missing.
	if body.kind == mapNode && !hasUnknownKey(body) {
		if body.get("image") == nil {
			d.fail(key.pos, fmt.Sprintf("job %q has no image", draft.Name), "add `image:` here or under `defaults:`")
		}
		if body.get("run") == nil && body.get("steps") == nil {
			d.fail(key.pos, fmt.Sprintf("job %q has nothing to run", draft.Name), "add `run:` with a command, or `steps:`")
		}
	}

	job := draft.Job
	job.Env = slices.Concat(env, job.Env)
	job.Timeout = cmp.Or(job.Timeout, defaultTimeout)
	for _, step := range draft.steps {
		if step.Timeout > job.Timeout {
			d.warn(step.Pos, fmt.Sprintf("this step's timeout is longer than its job's, which is %s", job.Timeout), "raise the job's timeout too")
		}
		job.Steps = append(job.Steps, d.inherit(step, draft.settings))
	}
	d.checkCachedOutputs(&job)
	return &job
}

func hasUnknownKey(body *node) bool {
	return slices.ContainsFunc(body.without(jobShape.keys()...).pairs, func(p pair) bool { return !isExtension(p.key.text) })
}

func (d *decoder) image(n *node) Text {
	if n.kind == mapNode && n.get("job") != nil || n.text == "host" {
		d.fail(n.pos, "this kind of image needs a newer ingot", "name a container image, such as debian:13")
		return Text{}
	}
	text, ok := d.word(n, "image")
	if !ok {
		return Text{}
	}
	if _, err := reference.ParseDockerRef(text); err != nil {
		d.fail(n.pos, fmt.Sprintf("%q is not an image reference", text), "write NAME:TAG or NAME@sha256:DIGEST, with the name in lower case")
		return Text{}
	}
	return Text{text, n.pos}
}

func (d *decoder) platform(n *node) string {
	text, ok := d.word(n, "platform")
	if !ok {
		return ""
	}
	platform, err := platforms.Parse(text)
	if err != nil || platform.OS != "linux" || path.Dir(text) == "." {
		d.fail(n.pos, fmt.Sprintf("%q is not a Linux platform", text), "write linux/ARCH, such as linux/amd64 or linux/arm64")
		return ""
	}
	return platforms.Format(platforms.Normalize(platform))
}

var needShape = shape[Need]{name: "a need", reserved: []string{"optional"}, fields: []field[Need]{
	{"job", func(d *decoder, n *node, need *Need) {
		need.Job, _ = d.word(n, "a job's name")
		need.Pos = n.pos
	}},
	{"artifacts", func(d *decoder, n *node, need *Need) { need.Artifacts = d.boolean(n, "artifacts") }},
}}

func (d *decoder) needs(n *node) []Need {
	var needs []Need
	listed := map[string]bool{}
	for _, item := range list(n) {
		need := Need{Pos: item.pos, Artifacts: true}
		if item.kind != mapNode {
			need.Job, _ = d.word(item, "a job's name")
		} else if needShape.decode(d, item, &need); item.get("job") == nil {
			d.fail(item.pos, "this need names no job", "write `{job: NAME, artifacts: false}`")
		}
		switch {
		case need.Job == "":
		case listed[need.Job]:
			d.fail(need.Pos, fmt.Sprintf("%q is listed twice in needs", need.Job), "keep one of the two")
		default:
			listed[need.Job] = true
			needs = append(needs, need)
		}
	}
	return needs
}
