package pipeline

import (
	"cmp"
	"slices"
)

// jobKeys lists the keys of a job. A template and `defaults` take the same keys. The package comment says what else a
// new key needs.
var jobKeys = keyTable[jobDraft]{
	what:             "a job",
	allowsExtensions: true,
	keys: slices.Concat(
		jobOnlyKeys,
		settingKeys(func(job *jobDraft) *stepSettings { return &job.settings }),
	),
}

var stepsSchema = oneOrMore(scalarOr("step"))

// jobOnlyKeys lists the keys of a job that its steps do not inherit as settings.
var jobOnlyKeys = []keyEntry[jobDraft]{
	// These keys give the job its steps.
	{
		name:   "run",
		schema: scalarSchema,
		doc:    "One script.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.steps = d.decodeSteps(value, "run", stepContext{})
		},
	},
	{
		name:   "steps",
		schema: stepsSchema,
		doc:    "Scripts that share one filesystem.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.steps = d.decodeSteps(value, "steps", stepContext{})
		},
	},
	{
		name:   "build",
		schema: schemaRef("build"),
		doc:    "Builds an image from a Dockerfile.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.steps = []stepDraft{d.decodeBuild(value)}
		},
	},
	{
		name:   "before",
		schema: stepsSchema,
		doc:    "Steps that come first.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.before = d.decodeSteps(value, "before", stepContext{})
		},
	},
	{
		name:   "after",
		schema: stepsSchema,
		doc:    "Steps that come last, and run after a failure too.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.after = d.decodeSteps(value, "after", stepContext{})
		},
	},

	// These keys have no decode function, because the other keys depend on them. expandTemplate reads uses and with,
	// instantiateJobs reads stage, manual and matrix, and decodeJob reads needs and if. checkPartialJob checks them in
	// defaults and in unused templates.
	{
		name:   "uses",
		schema: scalarSchema,
		doc:    "The template to start from.",
	},
	{
		name:   "with",
		schema: scalarMapSchema,
		doc:    "The template's arguments.",
	},
	{
		name:   "needs",
		schema: oneOrMore(scalarOr("need")),
		doc:    "Jobs that must pass first.",
	},
	{
		name:   "stage",
		schema: scalarSchema,
		doc:    "One of the pipeline's stages.",
	},
	{
		name:   "if",
		schema: scalarSchema,
		doc:    "An expression. If it is false, the job is skipped.",
	},
	{
		name:   "manual",
		schema: booleanSchema,
		doc:    "Whether the job runs only when named.",
	},
	{
		name:   "matrix",
		schema: matrixSchema,
		doc:    "Variable to values. The job runs once for each combination.",
	},

	// Each of the remaining keys fills its field of Job.
	{
		name:   "when",
		schema: enumOf(whenChoices...),
		doc:    "After which endings of its needs the job runs.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			restore := d.restrict("a job's when", loadPass)
			defer restore()
			job.When = d.decodeWhen(value)
		},
	},
	{
		name:   "inputs",
		schema: scalarListSchema,
		doc:    "Globs of the source files that it sees. Default: all.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Inputs = d.decodeInputs(value)
		},
	},
	{
		name:   "artifacts",
		schema: scalarListSchema,
		doc:    "Globs of what it hands on.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Artifacts = d.decodeGlobs(value, "artifacts")
		},
	},
	{
		name:   "reports",
		schema: schemaRef("reports"),
		doc:    "Kind to globs. They are collected after a failure too.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			reportKeys.decode(d, value, &job.Reports)
		},
	},
	{
		name:   "caches",
		schema: mapOf(scalarOr("cache")),
		doc:    "Name to a folder that stays warm between runs.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			restore := d.restrict("caches", bindPass)
			defer restore()
			job.Caches = d.decodeCaches(value)
		},
	},
	{
		name:   "env",
		schema: scalarMapSchema,
		doc:    "Variables. Values are literal.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Env = d.decodeVariables(value, "env")
		},
	},
	{
		name:   "timeout",
		schema: scalarSchema,
		doc:    "For all steps together, such as 30m. Default: 1h.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Timeout = d.decodeDuration(value, "timeout")
		},
	},
	{
		name:   "retries",
		schema: scalarSchema,
		doc:    "How often the job runs again after a failure.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Retries = d.decodeRetries(value)
		},
	},
	{
		name:   "allow-failure",
		schema: booleanSchema,
		doc:    "Whether a failure counts as a pass.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.AllowFailure = d.decodeBool(value, "allow-failure")
		},
	},
	{
		name:   "network",
		schema: enumOf("default", "none"),
		doc:    "With none, it reaches only its services.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.NoNetwork = d.decodeChoice(value, "network", "default", "none") == "none"
		},
	},
	{
		name:   "downloads",
		schema: scalarListSchema,
		doc:    "Globs of hosts that only serve downloads. A step that reached no other is reused for 24h.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Downloads = d.decodeDownloads(value)
		},
	},
	{
		name:   "platform",
		schema: scalarSchema,
		doc:    "Such as linux/arm64.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Platform = d.decodePlatform(value)
		},
	},
	{
		name:   "services",
		schema: mapOf(scalarOr("service")),
		doc:    "Containers beside the steps, reached by their names.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Services = d.decodeServices(value)
		},
	},
	{
		name:   "resources",
		schema: schemaRef("resources"),
		doc:    "Limits for each step.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			resourceKeys.decode(d, value, &job.Resources)
		},
	},
	{
		name:   "devices",
		schema: scalarListSchema,
		doc:    "CDI names, such as nvidia.com/gpu=all.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Devices = d.decodeDevices(value)
		},
	},
	{
		name:   "privileged",
		schema: booleanSchema,
		doc:    "Runs without the sandbox's restrictions. The host must allow this with allow-privileged.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Privileged = d.decodePermission(value, "privileged")
		},
	},
	{
		name:   "ssh",
		schema: booleanSchema,
		doc:    "Forwards the caller's SSH agent.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.SSH = d.decodePermission(value, "ssh")
		},
	},
	{
		name:   "git",
		schema: booleanSchema,
		doc:    "Adds .git with history.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Git = d.decodePermission(value, "git") != nil
		},
	},
	{
		name:   "id-tokens",
		schema: scalarMapSchema,
		doc:    "Variable to the audience of an OIDC token from a server.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Audiences = withoutUnset(d.decodeVariables(value, "id-tokens"))
			if len(job.Audiences) > 0 {
				job.IDTokens = &value.pos
			}
		},
	},
	{
		name:   "runs-on",
		schema: scalarListSchema,
		doc:    "Capabilities that the host must have.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			restore := d.restrict("runs-on", bindPass)
			defer restore()
			job.RunsOn = d.decodeNonBlankList(value, "a capability")
		},
	},
	{
		name:   "concurrency",
		schema: scalarSchema,
		doc:    "Jobs with the same name run one at a time.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			job.Concurrency, _ = d.decodeNonBlank(value, "concurrency")
		},
	},
	{
		name:   "environment",
		schema: scalarSchema,
		doc:    "The environment to deploy to. A run of a working tree skips the job unless you name it.",
		decode: func(d *decoder, value *node, job *jobDraft) {
			restore := d.restrict("environment", bindPass)
			defer restore()
			name, _ := d.decodeNonBlank(value, "environment")
			// Until the name is known, its text as typed shows that the job has an environment.
			job.Environment = cmp.Or(name, value.text)
		},
	},
}
