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
	before, steps, after []stepDraft
}

var stepsSchema = oneOrMore(either(scalar, named("step")))

var jobShape = shape[jobDraft]{name: "a job", extensions: true, fields: append([]field[jobDraft]{
	{
		"run", scalar, "One script.",
		func(d *decoder, n *node, j *jobDraft) { j.steps = d.stepList(n, "run", spliced{}) },
	},
	{
		"steps", stepsSchema, "Scripts that share one filesystem.",
		func(d *decoder, n *node, j *jobDraft) { j.steps = d.stepList(n, "steps", spliced{}) },
	},
	{
		"build", named("build"), "Builds an image from a Dockerfile.",
		func(d *decoder, n *node, j *jobDraft) { j.steps = d.build(n) },
	},
	{
		"before", stepsSchema, "Steps that come first.",
		func(d *decoder, n *node, j *jobDraft) { j.before = d.stepList(n, "before", spliced{}) },
	},
	{"after", stepsSchema, "Steps that come last, and run after a failure too.",
		func(d *decoder, n *node, j *jobDraft) {
			j.after = d.stepList(n, "after", spliced{})
		}},
	{"uses", scalar, "The template to start from.", nil},
	{"with", textByName, "The template's arguments.", nil},
	{"needs", oneOrMore(either(scalar, named("need"))), "Jobs that must pass first.", nil},
	{"stage", scalar, "One of the pipeline's stages.", nil},
	{"if", scalar, "An expression. If it is false, the job is skipped.", nil},
	{"manual", boolean, "Whether the job runs only when named.", nil},
	{"matrix", matrixSchema, "Variable to values. The job runs once for each combination.", nil},
	{"when", oneOf(whenChoices...), "After which endings of its needs the job runs.",
		func(d *decoder, n *node, j *jobDraft) {
			defer d.restrict("a job's when", readsPipeline)()
			j.When = d.when(n)
		}},
	{
		"inputs", texts, "Globs of the source files that it sees. Default: all.",
		func(d *decoder, n *node, j *jobDraft) { j.Inputs = d.inputs(n) },
	},
	{
		"artifacts", texts, "Globs of what it hands on.",
		func(d *decoder, n *node, j *jobDraft) { j.Artifacts = d.globs(n, "artifacts") },
	},
	{"reports", named("reports"), "Kind to globs. They are collected after a failure too.",
		func(d *decoder, n *node, j *jobDraft) {
			reportsShape.decode(d, n, &j.Reports)
		}},
	{"caches", mapOf(either(scalar, named("cache"))), "Name to a folder that stays warm between runs.",
		func(d *decoder, n *node, j *jobDraft) {
			defer d.restrict("caches", readsRun)()
			j.Caches = d.caches(n)
		}},
	{
		"env", textByName, "Variables. Values are literal.",
		func(d *decoder, n *node, j *jobDraft) { j.Env = d.env(n, "env") },
	},
	{
		"timeout", scalar, "For all steps together, such as 30m. Default: 1h.",
		func(d *decoder, n *node, j *jobDraft) { j.Timeout = d.duration(n, "timeout") },
	},
	{
		"retries", scalar, "How often the job runs again after a failure.",
		func(d *decoder, n *node, j *jobDraft) { j.Retries = d.retries(n) },
	},
	{
		"allow-failure", boolean, "Whether a failure counts as a pass.",
		func(d *decoder, n *node, j *jobDraft) { j.AllowFailure = d.boolean(n, "allow-failure") },
	},
	{"network", oneOf("default", "none"), "With none, it reaches only its services.",
		func(d *decoder, n *node, j *jobDraft) {
			j.NoNetwork = d.choice(n, "network", "default", "none") == "none"
		}},
	{"downloads", texts, "Globs of hosts that only serve downloads. A step that reached no other is reused for 24h.",
		func(d *decoder, n *node, j *jobDraft) {
			j.Downloads = d.downloads(n)
		}},
	{"platform", scalar, "Such as linux/arm64.", func(d *decoder, n *node, j *jobDraft) { j.Platform = d.platform(n) }},
	{"services", mapOf(either(scalar, named("service"))), "Containers beside the steps, reached by their names.",
		func(d *decoder, n *node, j *jobDraft) {
			j.Services = d.services(n)
		}},
	{
		"resources", named("resources"), "Limits for each step.",
		func(d *decoder, n *node, j *jobDraft) { resourcesShape.decode(d, n, &j.Resources) },
	},
	{
		"devices", texts, "CDI names, such as nvidia.com/gpu=all.",
		func(d *decoder, n *node, j *jobDraft) { j.Devices = d.devices(n) },
	},
	{
		"privileged", boolean, "Lifts the sandbox, if the host consents.",
		func(d *decoder, n *node, j *jobDraft) { j.Privileged = d.right(n, "privileged") },
	},
	{
		"ssh", boolean, "Forwards the caller's SSH agent.",
		func(d *decoder, n *node, j *jobDraft) { j.SSH = d.right(n, "ssh") },
	},
	{"git", boolean, "Adds .git with history.", func(d *decoder, n *node, j *jobDraft) {
		j.Git = d.right(n, "git") != nil
	}},
	{"id-tokens", textByName, "Variable to the audience of an OIDC token from a server.",
		func(d *decoder, n *node, j *jobDraft) {
			j.Audiences = slices.DeleteFunc(d.env(n, "id-tokens"), func(v Variable) bool { return v.Unset })
			if len(j.Audiences) > 0 {
				j.IDTokens = &n.pos
			}
		}},
	{"runs-on", texts, "Capabilities that the host must have.", func(d *decoder, n *node, j *jobDraft) {
		defer d.restrict("runs-on", readsRun)()
		j.RunsOn = d.words(n, "a capability")
	}},
	{
		"concurrency", scalar, "Jobs with the same name run one at a time.",
		func(d *decoder, n *node, j *jobDraft) { j.Concurrency, _ = d.word(n, "concurrency") },
	},
	{"environment", scalar, "The target of a deployment. In a working tree, the job runs only when named.",
		func(d *decoder, n *node, j *jobDraft) {
			defer d.restrict("environment", readsRun)()
			name, _ := d.word(n, "environment")
			j.Environment = cmp.Or(name, n.text)
		}},
}, settingFields(func(j *jobDraft) *settings { return &j.settings })...)}

func (d *decoder) name(n *node, what string) string {
	const maxLength = 100
	if !plainName.MatchString(n.text) || len(n.text) > maxLength {
		d.fail(n.pos, fmt.Sprintf("%q cannot be %s", label(n.text), what),
			fmt.Sprintf("use up to %d letters, digits and _ . : -, and start with a letter, a digit or _", maxLength))
	}
	return n.text
}

// right reads a boolean that is checked before any job runs.
func (d *decoder) right(n *node, what string) *Position {
	defer d.restrict(what, readsRun)()
	return d.flag(n, what)
}

// checkPartialJob checks keys that jobs inherit.
func (d *decoder) checkPartialJob(body *node) {
	d.apart(func() {
		jobShape.decode(d, body, &jobDraft{})
		for key, check := range map[string]func(*node){
			"needs":  func(n *node) { d.needList(n) },
			"stage":  func(n *node) { d.stage(n) },
			"if":     func(n *node) { d.condition(n) },
			"manual": func(n *node) { d.manual(n) },
			"matrix": func(n *node) { d.matrixRows(n) },
		} {
			if n := body.get(key); n != nil {
				check(n)
			}
		}
	})
}

// job reads an instance with what the frame knows.
func (d *decoder) job(inst *instance) *Job {
	body := inst.body
	draft := jobDraft{Job: Job{Name: inst.name, Group: inst.group, Pos: inst.pos, Manual: inst.manual, instance: inst}}
	d.matrix = inst.row
	d.needs = d.stageNeeds[inst.stage]
	if n := body.get("needs"); n != nil {
		d.needs = d.needList(n)
	}
	// An image that a job builds makes it a need, which `if` may then read.
	if n := body.get("image"); n != nil && n.kind == mapNode {
		d.image(n)
	}
	known := d.knows
	if n := body.get("if"); n != nil {
		verdict := d.decide(n)
		if verdict == fails {
			draft.Skip = "its condition is false: " + label(n.text)
		}
		defer d.blindIfSkipped(verdict)()
	}
	jobShape.decode(d, body, &draft)

	job := &draft.Job
	job.Env, job.Timeout = slices.Concat(d.outerEnv(inst), job.Env), cmp.Or(job.Timeout, defaultTimeout)
	steps := slices.Concat(draft.before, draft.steps, draft.after)
	if len(steps) > maxSteps {
		d.fail(steps[maxSteps].Pos, fmt.Sprintf("a job has at most %d steps", maxSteps),
			"join short steps into one script, or split the job")
		steps = steps[:maxSteps]
	}
	for _, step := range steps {
		if step.Timeout > job.Timeout {
			d.warn(step.Pos, fmt.Sprintf("this step's timeout is longer than its job's, which is %s", job.Timeout),
				"raise the job's timeout too")
		}
		job.Steps = append(job.Steps, d.inherit(step, &draft))
	}
	job.Needs = d.needs
	job.Deferred = d.awaits > known
	d.spend(inst.pos, body.weight+len(job.Env)+(len(steps)*len(job.Env)+len(job.Needs))/textPerWeight)
	d.checkComplete(inst, &draft, steps)
	d.checkCachedOutputs(job)
	return job
}

// decide evaluates a condition, unless the run ignores them.
func (d *decoder) decide(n *node) verdict {
	if d.run != nil && d.run.Unconditional {
		return holds
	}
	return d.condition(n)
}

// outerEnv returns the variables that are weaker than the job's own.
func (d *decoder) outerEnv(inst *instance) []Variable {
	env := []Variable{{Name: "CI", Value: "true"}}
	if d.topEnv != nil {
		env = append(env, d.env(d.topEnv, "env")...)
	}
	for _, name := range inst.variables {
		env = append(env, Variable{Name: name, Value: inst.row[name]})
	}
	return env
}

func (d *decoder) checkComplete(inst *instance, draft *jobDraft, steps []stepDraft) {
	body := inst.body
	// An unknown key is probably the one that seems to be missing.
	if body.kind != mapNode ||
		inst.partial || slices.ContainsFunc(body.pairs, func(p pair) bool { return !jobShape.takes(p.key.text) }) {
		return
	}
	hasBody := slices.ContainsFunc(bodyKeys, func(key string) bool { return body.get(key) != nil })
	if !hasBody {
		d.fail(inst.pos, fmt.Sprintf("job %q has nothing to run", inst.group),
			"add `run:` with a command, `steps:` or `build:`")
	}
	if draft.image == nil &&
		(!hasBody || slices.ContainsFunc(steps, func(s stepDraft) bool { return s.Build == nil && s.image == nil })) {
		d.fail(inst.pos, fmt.Sprintf("job %q has no image", inst.group), "add `image:` here or under `defaults:`")
	}
	if len(steps) == 0 || slices.ContainsFunc(steps, func(s stepDraft) bool { return s.Inputs == nil }) {
		return
	}
	if len(draft.Services) > 0 {
		d.fail(draft.Services[0].Pos, "services start before the first step without inputs, and this job has none", "")
	}
}

// image marks the pipeline as open-ended if the reference depends on the run.
func (d *decoder) image(n *node) Image {
	image := Image{Pos: n.pos}
	if n.kind == mapNode {
		builtImageShape.decode(d, n, &image)
		if len(n.pairs) == 0 || len(n.pairs) == 1 && n.pairs[0].value.kind == nullNode {
			d.fail(n.pos, "this image names no job", "write {job: NAME}")
		}
		return image
	}
	defer d.noteOuterReads()()
	text, ok := d.word(n, "image")
	switch _, err := reference.ParseDockerRef(text); {
	case !ok:
	case text == "host":
		image.Host = true
	case err != nil:
		d.fail(n.pos, fmt.Sprintf("%q is not an image reference", text),
			"write NAME:TAG or NAME@sha256:DIGEST, with the name in lower case")
	default:
		image.Ref = text
	}
	return image
}

// noteOuterReads watches the values that choose an image, until done is called.
func (d *decoder) noteOuterReads() (done func()) {
	before := d.outerReads
	return func() { d.openEnded = d.openEnded || d.outerReads > before }
}

func (d *decoder) platform(n *node) string {
	text, ok := d.word(n, "platform")
	if !ok {
		return ""
	}
	platform, err := platforms.Parse(text)
	if err != nil || platform.OS != "linux" || path.Dir(text) == "." {
		d.fail(n.pos, fmt.Sprintf("%q is not a Linux platform", text),
			"write linux/ARCH, such as linux/amd64 or linux/arm64")
		return ""
	}
	return platforms.Format(platforms.Normalize(platform))
}
