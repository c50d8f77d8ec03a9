// Package pipeline turns ingot.yml into a checked Plan. Each value that a
// later stage can complain about keeps its file, line and column.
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
	// UsedAt is the `uses` that brought in a template's value, or nil.
	UsedAt *Position `json:"-"`
}

func (p Position) String() string {
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Text is a value together with the place where it was typed.
type Text struct {
	Value string
	Pos   Position
}

// Plan is a pipeline with its includes, templates, inheritance and matrices
// applied. What depends on the run is left blank until Bind.
type Plan struct {
	// Name is the project's name, or empty if the file gives none.
	Name string
	On   Triggers
	// Jobs is in file order, except that each job follows the jobs it needs.
	Jobs []*Job

	// OpenEnded is true where another run may use other images, as they depend
	// on its parameters or context.
	OpenEnded bool

	byName  map[string]*Job
	program *program
}

// Job is one job of a Plan, or one instance of a matrix job.
type Job struct {
	// Name is Group, followed for an instance by its values, as in build[amd64].
	Name  string
	Group string
	Pos   Position
	// Skip is the reason why the job does not run whatever its needs do, or empty.
	Skip string
	When When
	// Deferred is true while some values wait for Bind, or after that for Resolve.
	Deferred bool
	// Platform is empty where the run's default applies.
	Platform string
	Needs    []Need
	// Inputs is nil for a job that sees the whole source.
	Inputs    []Text
	Artifacts []Text
	Reports   []Report
	Caches    []Cache
	// Env applies in order, on top of the image's variables.
	Env       []Variable
	NoNetwork bool
	// Downloads holds globs of the hosts that only serve downloads.
	Downloads []string
	Timeout   time.Duration
	// Steps holds `before`, the job's own steps or its build, and `after`.
	Steps []Step

	Retries      int
	AllowFailure bool
	Manual       bool
	Environment  string
	Concurrency  string
	// Git asks for a .git folder with history.
	Git       bool
	Services  []Service
	Resources Resources
	// Devices holds CDI names.
	Devices []string
	// RunsOn holds the capabilities that the host must have.
	RunsOn []Text
	// SSH, Privileged and IDTokens are nil unless the job asks for them, there.
	SSH, Privileged, IDTokens *Position
	// Audiences holds that of each variable that gets an id-token.
	Audiences []Variable

	instance *instance
	run      *Run
}

// When says after which endings of earlier jobs or steps one runs.
type When string

// The values of `when`. The zero When means that all have passed.
const (
	WhenPassed When = ""
	WhenFailed When = "failed"
	WhenAlways When = "always"
)

// Image says what a step runs in. At most one of Ref, Job and Host is set.
type Image struct {
	Ref string
	// Job is the need that builds the image.
	Job  string
	Host bool
	Pos  Position
}

// Service is a container that runs beside a job's steps.
type Service struct {
	Name  string
	Pos   Position
	Image Image
	Env   []Variable
	// Command replaces the image's CMD, unless it is nil.
	Command []string
	// Ready is a command that passes once the service is ready, or nil.
	Ready      []string
	Privileged *Position
}

// Resources limits each step of a job. Zero is no limit.
type Resources struct {
	MilliCPU int64
	// Memory is in bytes.
	Memory int64
}

// Build is the build of an image from a Dockerfile.
type Build struct {
	// Dockerfile and Context are clean paths from the project's root.
	Dockerfile Text
	Context    string
	Target     string
	Args       []Variable
	Platforms  []string
	// Tags names the image. Push says whether the pipeline lets it be pushed there.
	Tags []Text
	Push bool
}

// Step is one script of a job, with what it inherits from the job filled in.
type Step struct {
	Name string
	Pos  Position
	// A step has either Run and Image, or Build.
	Run   string
	Image Image
	Build *Build
	// Skip is true where the step's `if` is false.
	Skip         bool
	When         When
	Retries      int
	AllowFailure bool
	// Inputs is nil for a step that sees all of its job's files.
	Inputs []Text
	// Env applies in order, on top of the job's variables.
	Env     []Variable
	Secrets []Secret
	Reuse   Reuse
	// Workdir is absolute.
	Workdir string
	// User is empty for the image's user.
	User string
	// Shell is nil for the default shell.
	Shell []string
	// Timeout is zero for a step that only its job's time-out limits.
	Timeout time.Duration
}

// Need is a job that must end before another starts.
type Need struct {
	Job string
	Pos Position
	// Artifacts says whether the needed job's artifacts are handed over.
	Artifacts bool
	// Optional lets the job run although the needed one was skipped by a condition.
	Optional bool
}

// Variable sets or removes one environment variable.
type Variable struct {
	Name  string
	Value string
	Unset bool
}

// Secret says where a step finds the value of a secret.
type Secret struct {
	Name string
	Pos  Position
	// Env names a variable and File an absolute path. At least one is set.
	Env, File string
	Optional  bool
}

// Reuse says whether an earlier execution of a step may stand in for a new one.
type Reuse struct {
	// Never is the reason why the step always runs, or empty.
	Never string
	// WithoutSecrets takes the place of a reason that names secrets, in a run that gives the step none of them.
	WithoutSecrets string
	// KeepsLayers is true for a build whose layers stay cached although it always runs.
	KeepsLayers bool
	// Vouched is true where the step or its job allows reuse in so many words, whatever the step connects to.
	Vouched bool
	// MaxAge is zero where an execution never expires.
	MaxAge time.Duration
}

// ReportKind is the format of a report.
type ReportKind string

// ReportJUnit is the kind of report in which Ingot looks for failed tests.
const ReportJUnit ReportKind = "junit"

// Report names the files of one kind that a job leaves behind.
type Report struct {
	Kind  ReportKind
	Globs []Text
}

// Cache is a folder that stays warm between runs.
type Cache struct {
	Name string
	// Path is absolute.
	Path string
	// Locked is true where only one job at a time may use the folder.
	Locked bool
}

// Job returns the job of that name, or nil.
func (p *Plan) Job(name string) *Job {
	return p.byName[name]
}

// Files returns the SHA-256 of the pipeline's file and of each that it includes. One from git is called URL@REF/PATH.
func (p *Plan) Files() map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	for name, data := range p.program.contents {
		sums[name] = sha256.Sum256(data)
	}
	return sums
}

// Contents returns those files themselves, which must not be changed.
func (p *Plan) Contents() map[string][]byte { return maps.Clone(p.program.contents) }

// Parameters returns the value of each parameter that has one.
func (p *Plan) Parameters() map[string]string {
	values := map[string]string{}
	for name, v := range p.program.paramValues {
		values[name] = v.text
	}
	return values
}

// Line returns the text of the line at pos, or "" if there is none.
func (p *Plan) Line(pos Position) string {
	lines := p.program.lines[pos.File]
	if pos.Line < 1 || pos.Line > len(lines) {
		return ""
	}
	return lines[pos.Line-1]
}
