package jobspec

// keyCase says how one key of the pipeline format is tested. It has either two values or an exemption.
type keyCase struct {
	// first and second are values of the key that must give the job `it` two different job keys.
	first, second string
	// template is a pipeline with @ where the key goes. It defaults to the entry of tableTemplates for the key's table.
	template string
	// exemption says why no value of the key can make a stored result the wrong one.
	exemption string
}

func exempt(reason string) keyCase { return keyCase{exemption: reason} }

// withJobs returns a pipeline in which `it` has some keys, beside two jobs that it may need.
func withJobs(it string) string {
	return `
defaults: {image: "a:1", run: make}
stages: [early, middle, late]
templates:
  a: {params: {x: {default: a}}, env: {X: "${{ args.x }}"}, run: make a}
  b: {run: make b}
jobs:
  a: {stage: early, build: {}}
  b: {stage: middle, build: {}}
  it: {` + it + "}\n"
}

const (
	plainJob     = `jobs: {it: {image: "a:1", run: make}}` + "\n"
	jobWithValue = `jobs: {it: {image: "a:1", run: make, env: {A: "${{ params.x + params.x }}"}}}` + "\n"
	jobsInStages = `defaults: {image: "a:1", run: make}` + "\njobs: {a: {stage: a}, it: {stage: b}}\n"
	jobWithUses  = `jobs: {it: {image: "a:1", uses: a}}` + "\n"
)

// tableTemplates holds for each table of keys a pipeline with @ in a mapping of that kind.
var tableTemplates = map[string]string{
	"pipeline":    plainJob + "@",
	"job":         withJobs("@"),
	"step":        withJobs("steps: [{run: make, @}]"),
	"matrix":      withJobs("matrix: {A: [a, b], @}"),
	"need":        withJobs("needs: {job: a, @}"),
	"secret":      withJobs("secrets: {name: A, @}"),
	"cache":       withJobs("caches: {c: {path: /c, @}}"),
	"reports":     withJobs("reports: {@}"),
	"resources":   withJobs("resources: {@}"),
	"service":     withJobs(`services: {db: {image: "a:1", command: serve, @}}`),
	"build":       withJobs("build: {@}"),
	"built-image": withJobs("image: {@}"),
	"parameter":   jobWithValue + "params: {x: {default: 1, @}}",
}

var (
	twoWords     = keyCase{first: "a", second: "b"}
	twoMappings  = keyCase{first: "{A: a}", second: "{A: b}"}
	twoImages    = keyCase{first: `"a:1"`, second: `"b:1"`}
	twoBooleans  = keyCase{first: "false", second: "true"}
	twoPlatforms = keyCase{first: "linux/amd64", second: "linux/arm64"}
)

// in returns the same values with another template.
func (c keyCase) in(template string) keyCase {
	c.template = template
	return c
}

// The reasons for exempting keys.
const (
	startsRuns    = "It decides whether a run starts, and not what its jobs do."
	startsJobs    = "It decides whether the job runs, and not what the job then does."
	endsAttempts  = "It only ends an attempt early, and a failure is never stored."
	repeatsFailed = "Only a failed attempt is repeated, and a failure is never stored."
	pushedAnyway  = "A push is no part of the result: it is repeated whenever the build is reused."
	allowsAbsence = "It decides whether the job runs without the secret. Whether it got the secret is in the key."
)

// keyCases has an entry for each key of the pipeline format, as TABLE.KEY.
var keyCases = map[string]keyCase{
	"pipeline.defaults": {first: "{user: a}", second: "{user: b}"},
	"pipeline.env":      twoMappings,
	"pipeline.include":  {first: "a.yml", second: "b.yml"},
	"pipeline.jobs": {
		first:    `{it: {image: "a:1", run: a}}`,
		second:   `{it: {image: "a:1", run: b}}`,
		template: "@",
	},
	"pipeline.params":    {first: "{x: {default: a}}", second: "{x: {default: b}}", template: jobWithValue + "@"},
	"pipeline.stages":    {first: "[a, b]", second: "[b, a]", template: jobsInStages + "@"},
	"pipeline.templates": {first: "{a: {run: a}}", second: "{a: {run: b}}", template: jobWithUses + "@"},

	"git-include.git":  twoWords.in(plainJob + "include: {ref: a, path: a.yml, @}"),
	"git-include.ref":  twoWords.in(plainJob + "include: {git: a, path: a.yml, @}"),
	"git-include.path": {first: "a.yml", second: "b.yml", template: plainJob + "include: {git: a, ref: a, @}"},

	"parameter.default": twoWords.in(jobWithValue + "params: {x: {@}}"),
	"parameter.type":    {first: "string", second: "number"},
	"template.params": {
		first: "{x: {default: a}}", second: "{x: {default: b}}",
		template: jobWithUses + `templates: {a: {run: make, env: {A: "${{ args.x }}"}, @}}`,
	},

	"job.after":       twoWords,
	"job.artifacts":   twoWords,
	"job.before":      twoWords,
	"job.build":       {first: "{target: a}", second: "{target: b}"},
	"job.caches":      {first: "{a: /c}", second: "{b: /c}"},
	"job.devices":     {first: "vendor.com/gpu=a", second: "vendor.com/gpu=b"},
	"job.env":         twoMappings,
	"job.environment": twoWords,
	"job.git":         twoBooleans,
	"job.id-tokens":   twoMappings,
	"job.image":       twoImages,
	"job.inputs":      twoWords,
	"job.manual":      twoBooleans,
	"job.matrix":      twoMappings,
	"job.needs":       twoWords,
	"job.network":     {first: "default", second: "none"},
	"job.platform":    twoPlatforms.in(withJobs("build: {platforms: linux/amd64}, @")),
	"job.privileged":  twoBooleans,
	"job.reports":     {first: "{junit: a}", second: "{files: a}"},
	"job.resources":   {first: "{cpu: 1}", second: "{cpu: 2}"},
	"job.reuse":       twoBooleans,
	"job.run":         twoWords,
	"job.runs-on":     twoWords,
	"job.secrets":     {first: "A", second: "B"},
	"job.services":    {first: `{a: {image: "a:1", command: serve}}`, second: `{b: {image: "a:1", command: serve}}`},
	"job.shell":       twoWords,
	"job.ssh":         twoBooleans.in(withJobs("reuse: true, @")),
	"job.stage":       {first: "middle", second: "late"},
	"job.steps":       twoWords,
	"job.user":        twoWords,
	"job.uses":        twoWords,
	"job.with":        {first: "{x: a}", second: "{x: b}", template: withJobs("uses: a, @")},
	"job.workdir":     twoWords,

	"step.allow-failure": twoBooleans,
	"step.env":           twoMappings,
	"step.if":            twoBooleans,
	"step.image":         twoImages,
	"step.inputs":        twoWords,
	"step.reuse":         twoBooleans,
	"step.run":           twoWords.in(withJobs("steps: [{@}]")),
	"step.secrets":       {first: "A", second: "B"},
	"step.shell":         twoWords,
	"step.user":          twoWords,
	"step.uses":          twoWords.in(withJobs("steps: [{@}]")),
	"step.when":          {first: "passed", second: "always"},
	"step.with":          {first: "{x: a}", second: "{x: b}", template: withJobs("steps: [{uses: a, @}]")},
	"step.workdir":       twoWords,

	"matrix.exclude":  twoMappings,
	"matrix.include":  {first: "{A: c}", second: "{A: d}"},
	"need.artifacts":  twoBooleans,
	"need.job":        twoWords.in(withJobs("needs: {@}")),
	"built-image.job": twoWords,

	"secret.env":  twoWords,
	"secret.file": twoWords,
	"secret.name": {first: "A", second: "B", template: withJobs("reuse: true, secrets: {env: X, @}")},

	"cache.path":    twoWords.in(withJobs("caches: {c: {@}}")),
	"cache.sharing": {first: "shared", second: "locked"},

	"reports.coverage": twoWords,
	"reports.files":    twoWords,
	"reports.junit":    twoWords,
	"reports.sarif":    twoWords,
	"reports.sbom":     twoWords,

	"resources.cpu":    {first: "1", second: "2"},
	"resources.memory": {first: "1G", second: "2G"},

	"service.command":    twoWords.in(withJobs(`services: {db: {image: "a:1", @}}`)),
	"service.env":        twoMappings,
	"service.image":      twoImages.in(withJobs("services: {db: {command: serve, @}}")),
	"service.privileged": twoBooleans,
	"service.ready":      twoWords,

	"build.args":       twoMappings,
	"build.context":    twoWords.in(withJobs("build: {dockerfile: Dockerfile, @}")),
	"build.dockerfile": {first: "a/Dockerfile", second: "b/Dockerfile"},
	"build.platforms":  twoPlatforms,
	"build.target":     twoWords,

	"pipeline.name":    exempt("It names the project, and each project has results of its own."),
	"pipeline.version": exempt("There is only one version."),

	"pipeline.on":               exempt(startsRuns),
	"triggers.pull_request":     exempt(startsRuns),
	"triggers.push":             exempt(startsRuns),
	"triggers.schedule":         exempt(startsRuns),
	"triggers.tag":              exempt(startsRuns),
	"trigger.branches":          exempt(startsRuns),
	"trigger.paths":             exempt(startsRuns),
	"trigger.tags":              exempt(startsRuns),
	"trigger.cancel-superseded": exempt("A job that is cancelled stores nothing."),
	"schedule.cron":             exempt(startsRuns),
	"schedule.name":             exempt("A job sees it only through an expression, whose value is in the key."),

	"parameter.description": exempt("Only people read it."),
	"parameter.values":      exempt("It refuses a value, and changes none."),

	"job.allow-failure": exempt("A failure is never stored, even an allowed one."),
	"job.concurrency":   exempt("The group's name decides only which jobs wait for each other."),
	"job.downloads":     exempt("Each lookup compares it with the hosts that the stored execution has reached."),
	"job.if":            exempt(startsJobs),
	"job.retries":       exempt(repeatsFailed),
	"job.timeout":       exempt(endsAttempts),
	"job.when":          exempt(startsJobs),
	"need.optional":     exempt(startsJobs),
	"secret.optional":   exempt(allowsAbsence),

	"step.name":    exempt("Only people read it."),
	"step.retries": exempt(repeatsFailed),
	"step.timeout": exempt(endsAttempts),

	"build.push": exempt(pushedAnyway),
	"push.if":    exempt(pushedAnyway),
	"push.tags":  exempt(pushedAnyway),
}
