package pipeline

import "slices"

// stepKeys lists the keys of a step. The package comment says what else a new key needs. If a template that is used as
// a step may set the key for all its steps, also add it to keysForTemplateSteps.
var stepKeys = keyTable[stepDraft]{
	what: "a step",
	keys: slices.Concat(
		stepOnlyKeys,
		settingKeys(func(step *stepDraft) *stepSettings { return &step.settings }),
	),
}

// stepOnlyKeys lists the keys of a step that it does not inherit from its job as settings.
var stepOnlyKeys = []keyEntry[stepDraft]{
	{
		name:   "name",
		schema: scalarSchema,
		doc:    "Default: the script's first line.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.Name, _ = d.decodeNonBlank(value, "a step's name")
		},
	},
	{
		name:   "run",
		schema: scalarSchema,
		doc:    "A script. It is never interpolated.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.Run = d.decodeScript(value, "run")
			step.Pos = value.pos
		},
	},

	// These keys have no decode function. decodeTemplateSteps reads uses and with, and decodeStep reads if.
	{
		name:   "uses",
		schema: scalarSchema,
		doc:    "A template whose steps stand in this place.",
	},
	{
		name:   "with",
		schema: scalarMapSchema,
		doc:    "The template's arguments.",
	},
	{
		name:   "if",
		schema: scalarSchema,
		doc:    "An expression. If it is false, the step is skipped.",
	},

	// Each of the remaining keys fills its field of Step.
	{
		name:   "when",
		schema: enumOf(whenChoices...),
		doc:    "After which endings of the earlier steps it runs.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.When = d.decodeWhen(value)
		},
	},
	{
		name:   "inputs",
		schema: scalarListSchema,
		doc:    "Globs of the only files that this step adds.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.Inputs = d.decodeInputs(value)
		},
	},
	{
		name:   "env",
		schema: scalarMapSchema,
		doc:    "Variables. Values are literal.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.Env = d.decodeVariables(value, "env")
		},
	},
	{
		name:   "timeout",
		schema: scalarSchema,
		doc:    "Such as 10m. The job's applies too.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.Timeout = d.decodeDuration(value, "timeout")
		},
	},
	{
		name:   "retries",
		schema: scalarSchema,
		doc:    "How often the step runs again after a failure.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.Retries = d.decodeRetries(value)
		},
	},
	{
		name:   "allow-failure",
		schema: booleanSchema,
		doc:    "Whether the job goes on after a failure.",
		decode: func(d *decoder, value *node, step *stepDraft) {
			step.AllowFailure = d.decodeBool(value, "allow-failure")
		},
	},
}

// stepSettings holds the values of the keys that a job sets for all its steps, and a step for itself. inheritSettings
// combines a job's and a step's into the fields of Step. A zero value means that the key is not set.
type stepSettings struct {
	image   *Image
	secrets []Secret
	reuse   *Reuse
	// reuseFromDefaults is true if `defaults` has set reuse. Such a pipeline-wide value does not count as explicit
	// permission to reuse a step with side effects; see Reuse.Vouched.
	reuseFromDefaults bool
	workdir           string
	user              string
	shell             []string
}

// settingKeys returns the keys of stepSettings, for the table of a job or of a step.
func settingKeys[T any](settingsOf func(*T) *stepSettings) []keyEntry[T] {
	return []keyEntry[T]{
		{
			name:   "image",
			schema: imageSchema,
			doc:    "A reference, or {job: NAME} for the image that a job builds.",
			decode: func(d *decoder, value *node, owner *T) {
				settingsOf(owner).image = new(d.decodeImage(value))
			},
		},
		{
			name:   "secrets",
			schema: oneOrMore(scalarOr("secret")),
			doc:    "Secrets, as variables or files.",
			decode: func(d *decoder, value *node, owner *T) {
				restore := d.restrict("secrets", bindPass)
				defer restore()
				settingsOf(owner).secrets = d.decodeSecrets(value)
			},
		},
		{
			name:   "reuse",
			schema: scalarSchema,
			doc:    "true, false, or the longest age of a result, such as 24h.",
			decode: func(d *decoder, value *node, owner *T) {
				settingsOf(owner).reuse = d.decodeReuse(value)
				settingsOf(owner).reuseFromDefaults = value == d.defaults.get("reuse")
			},
		},
		{
			name:   "workdir",
			schema: scalarSchema,
			doc:    "Default: /workspace.",
			decode: func(d *decoder, value *node, owner *T) {
				settingsOf(owner).workdir = d.decodeContainerPath(value, "workdir")
			},
		},
		{
			name:   "user",
			schema: scalarSchema,
			doc:    "Default: the image's user.",
			decode: func(d *decoder, value *node, owner *T) {
				settingsOf(owner).user = d.decodeUser(value)
			},
		},
		{
			name:   "shell",
			schema: scalarListSchema,
			doc:    "Default: bash -eo pipefail, or else sh -e.",
			decode: func(d *decoder, value *node, owner *T) {
				settingsOf(owner).shell = d.decodeCommand(value, "shell")
			},
		},
	}
}
