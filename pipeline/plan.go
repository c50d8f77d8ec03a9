package pipeline

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"
)

// Workspace is the folder in which a job's steps find the source.
const Workspace = "/workspace"

// Position is a place in a pipeline file. Line and Column start at 1.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Column int    `json:"column"`
	// UsedAt is set for a value in a template. It is the position of the `uses` that has brought the value in.
	UsedAt *Position `json:"-"`
}

// String returns FILE:LINE:COLUMN.
func (p Position) String() string {
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Text is a value together with the place where it was typed.
type Text struct {
	Value string
	Pos   Position
}

// Plan is a pipeline with its includes, templates, defaults and matrices applied. A value that depends on the run is
// blank in the plan's own jobs. Bind returns jobs that have those values.
type Plan struct {
	// Name is the project's name, or empty if the file gives none.
	Name string
	// On says which events start a run on a server.
	On Triggers
	// Jobs is in the file's order, except that each job comes after the jobs that it needs.
	Jobs []*Job

	// OpenEnded is true if images depend on parameters or on the run, so that another run may use other images.
	OpenEnded bool

	byName     map[string]*Job
	definition *definition
}

// Job returns the job of that name, or nil. An instance of a matrix job must be named in full.
func (p *Plan) Job(name string) *Job {
	return p.byName[name]
}

// Contents returns the pipeline's file and each file that it includes, by their names in positions. A file from git is
// named URL@REF/PATH. The caller must not change the bytes.
func (p *Plan) Contents() map[string][]byte { return maps.Clone(p.definition.contents) }

// Files returns the SHA-256 of each file that Contents returns.
func (p *Plan) Files() map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	for name, data := range p.definition.contents {
		sums[name] = sha256.Sum256(data)
	}
	return sums
}

// Line returns the text of the line at pos, or "" if there is no such line.
func (p *Plan) Line(pos Position) string {
	lines := p.definition.lines[pos.File]
	if pos.Line < 1 || pos.Line > len(lines) {
		return ""
	}
	return lines[pos.Line-1]
}

// Job is one job of a Plan, or one instance of a matrix job.
type Job struct {
	// Name is unique in the plan. For an instance it is Group followed by the matrix's values, as in build[amd64].
	Name string
	// Group is the job's key under `jobs`. The instances of a matrix share it.
	Group string
	Pos   Position
	// Skip is the reason why the job does not run, however its needs end. It is empty if the job may run.
	Skip string
	// When says how the job's needs must have ended for the job to run.
	When When
	// Deferred is true if some of the job's values are still blank. They wait for Bind or, after Bind, for Resolve.
	Deferred bool
	// Platform is like linux/arm64. It is empty if the run's default applies.
	Platform string
	Needs    []Need
	// Inputs holds globs of the source files that the job sees. It is nil if the job sees the whole source.
	Inputs []Text
	// Artifacts holds globs of the files that the job hands on.
	Artifacts []Text
	// Reports is sorted by kind.
	Reports []Report
	// Caches is sorted by name.
	Caches []Cache
	// Env applies in order, on top of the image's variables.
	Env []Variable
	// NoNetwork is true if the job can reach only its services.
	NoNetwork bool
	// Downloads holds globs of the hosts that only serve downloads, as ParseHostGlob returns them.
	Downloads []string
	// Timeout limits all steps together. It is never zero.
	Timeout time.Duration
	// Steps holds the steps of `before`, then the job's own steps or its build, and then the steps of `after`.
	Steps []Step

	// Retries is how often the job runs again after a failure.
	Retries int
	// AllowFailure is true if a failure of the job counts as a pass.
	AllowFailure bool
	// Manual is true if the job runs only when a run names it.
	Manual bool
	// Environment names the target of a deployment, or is empty.
	Environment string
	// Concurrency names a concurrency group, whose jobs run one at a time, or is empty.
	Concurrency string
	// Git is true if the job gets a .git folder with history.
	Git bool
	// Services is sorted by name.
	Services  []Service
	Resources Resources
	// Devices holds names of the Container Device Interface, such as nvidia.com/gpu=all.
	Devices []string
	// RunsOn holds the capabilities that the host must have.
	RunsOn []Text
	// SSH, Privileged and IDTokens are the positions at which the job asks for the caller's SSH agent, for running
	// without the sandbox's limits, and for identity tokens. Each is nil if the job does not ask.
	SSH, Privileged, IDTokens *Position
	// Audiences has an item for each identity token. Its Name is the variable that gets the token, and its Value is the
	// token's audience.
	Audiences []Variable

	// instance is what a later pass decodes the job from.
	instance *instance
	// run is the run that Bind was given. It is nil in the plan's own jobs.
	run *Run
}

// When says how a job's needs, or the steps before a step, must have ended for the job or step to run.
type When string

// These are the values of `when`.
const (
	// WhenPassed runs it if all have passed. It is the zero value.
	WhenPassed When = ""
	// WhenFailed runs it if one has failed.
	WhenFailed When = "failed"
	// WhenAlways runs it however they have ended.
	WhenAlways When = "always"
)

// Need is a job that must end before another job starts.
type Need struct {
	// Job is the Name of the needed job.
	Job string
	Pos Position
	// Artifacts is true if the needed job's artifacts are handed over.
	Artifacts bool
	// Optional lets the job run although the needed job was skipped by a condition.
	Optional bool
}

// Step is one script or build of a job, with all that it inherits from the job filled in.
type Step struct {
	Name string
	Pos  Position
	// Run is a script, which runs in Image. A step has either these two, or Build.
	Run   string
	Image Image
	Build *Build
	// Skip is true if the step's `if` is false.
	Skip bool
	// When says how the earlier steps must have ended for the step to run.
	When When
	// Retries is how often the step runs again after a failure.
	Retries int
	// AllowFailure is true if the job goes on after a failure of the step.
	AllowFailure bool
	// Inputs holds globs of the only source files that the step adds. It is nil if the step sees all files of its job.
	Inputs []Text
	// Env applies in order, on top of the job's variables.
	Env     []Variable
	Secrets []Secret
	Reuse   Reuse
	// Workdir is an absolute path.
	Workdir string
	// User is empty for the image's user.
	User string
	// Shell is a program with its options. It is nil for the default shell.
	Shell []string
	// Timeout is zero if only the job's Timeout limits the step.
	Timeout time.Duration
}

// Image says what a step or a service runs in. At most one of Ref, Job and Host is set.
type Image struct {
	// Ref is a reference to an image, such as golang:1.26.
	Ref string
	// Job is the name of the need that builds the image.
	Job string
	// Host is true for `image: host`, with which steps run on the machine itself and in no container.
	Host bool
	Pos  Position
}

// Build is the build of an image from a Dockerfile.
type Build struct {
	// Dockerfile and Context are clean paths from the project's root.
	Dockerfile Text
	Context    string
	// Target is the stage to build. It is empty for the last stage.
	Target string
	// Args holds the values for the Dockerfile's ARG instructions.
	Args []Variable
	// Platforms is empty if the image is built for the job's platform.
	Platforms []string
	// Tags holds the references that name the image.
	Tags []Text
	// Push is true if the pipeline lets the image be pushed to its Tags.
	Push bool
}

// Service is a container that runs beside a job's steps.
type Service struct {
	// Name is the host name by which the steps reach the service.
	Name  string
	Pos   Position
	Image Image
	// Env holds the service's variables. It gets none of its job's.
	Env []Variable
	// Command replaces the image's CMD, unless it is nil.
	Command []string
	// Ready is a command that passes inside the service once the service is ready, or nil.
	Ready []string
	// Privileged is the position at which the service asks to run without the sandbox's limits, or nil.
	Privileged *Position
}

// Resources limits each step of a job. Zero means no limit.
type Resources struct {
	// MilliCPU is in thousandths of a core.
	MilliCPU int64
	// Memory is in bytes.
	Memory int64
}

// Variable sets one environment variable, or removes it if Unset is true.
type Variable struct {
	Name  string
	Value string
	Unset bool
}

// Secret says where a step finds the value of a secret. The value itself is never in a Plan.
type Secret struct {
	// Name is the name under which the caller gives the value.
	Name string
	Pos  Position
	// Env names a variable, and File an absolute path. At least one of them is set.
	Env, File string
	// Optional is true if the step also runs without the secret.
	Optional bool
}

// Reuse says whether an earlier execution of a step may stand in for a new one.
type Reuse struct {
	// Never is the reason why the step always runs. It is empty if the step may be reused. Step.AlwaysRuns adjusts it
	// for a run that lacks optional secrets.
	Never string
	// WithoutSecrets replaces Never in a run that gives the step none of its secrets, which is possible if all are
	// optional. It holds the step's other reason to always run, if any. It is empty for a step without secrets.
	WithoutSecrets string
	// KeepsLayers is true for a build that always runs, but may still use its cached layers.
	KeepsLayers bool
	// Vouched is true if the step or its job explicitly allows reuse. The step is then reused whichever
	// hosts it reaches.
	Vouched bool
	// MaxAge is the age at which an execution expires. It is zero if none does.
	MaxAge time.Duration
}

// ReportKind is the format of a report: junit, coverage, sarif, sbom or files.
type ReportKind string

// ReportJUnit is the kind of report in which Ingot looks for failed tests.
const ReportJUnit ReportKind = "junit"

// Report names the files of one kind that a job leaves behind. They are collected after a failure too.
type Report struct {
	Kind  ReportKind
	Globs []Text
}

// Cache is a cache mount: a folder whose content is kept between runs.
type Cache struct {
	Name string
	// Path is the absolute path of the folder in a step.
	Path string
	// Locked is true if only one job at a time may use the folder.
	Locked bool
}
