// Package evidence defines the signed statements about jobs and runs, and verifies them. It signs nothing: package
// attest does. Package admit judges verified evidence by a policy.
//
// The JSON names here are a stored format, and policies read them. A field may be added, but none may change.
package evidence

import (
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence/findings"
	"github.com/ingot-ci/ingot/job"
)

// Execution is a runner's statement about one job that it has executed.
type Execution struct {
	Name     string    `json:"name"`
	Run      string    `json:"run"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	Request
	Setup
	Outcome
	Subjects []Subject `json:"subjects"`
}

// Request is what whoever started a run has chosen: the source, the pipeline and its settings.
type Request struct {
	Source     Source            `json:"source"`
	Pipeline   Pipeline          `json:"pipeline"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Vars       map[string]string `json:"vars,omitempty"`
	Event      Event             `json:"event"`
}

// Source is what was built.
type Source struct {
	// Repository is the git remote without scheme and credentials, or empty.
	Repository string `json:"repository"`
	// Path is the project's folder in the repository.
	Path   string `json:"path,omitempty"`
	Commit string `json:"commit"`
	// Dirty is false only if the source and the pipeline are known to be exactly those of the commit.
	Dirty  bool   `json:"dirty"`
	Branch string `json:"branch,omitempty"`
	Tag    string `json:"tag,omitempty"`
}

// Pipeline identifies the files that define the pipeline.
type Pipeline struct {
	File string `json:"file"`
	// Files has the digests of File and of all files that it includes.
	Files map[string]digest.Digest `json:"files"`
	// Includes has the commit of each git include.
	Includes map[string]string `json:"includes,omitempty"`
}

// Event is what started a run.
type Event struct {
	Name       string `json:"name"`
	Schedule   string `json:"schedule,omitempty"`
	Number     int    `json:"number,omitempty"`
	Fork       bool   `json:"fork,omitempty"`
	Base       string `json:"base,omitempty"`
	BaseCommit string `json:"base_commit,omitempty"`
}

// Setup is what the runner derived from a Request for one job: everything that the job was given.
type Setup struct {
	Project string  `json:"project"`
	Scope   string  `json:"scope"`
	Key     job.Key `json:"key"`
	// Inputs is the digest of the source files that the job was given.
	Inputs      digest.Digest `json:"inputs"`
	Platform    string        `json:"platform"`
	Images      []Image       `json:"images,omitempty"`
	Steps       []Step        `json:"steps"`
	Services    []Service     `json:"services,omitempty"`
	Secrets     []string      `json:"secrets,omitempty"`
	Needs       []Link        `json:"needs,omitempty"`
	Runner      Runner        `json:"runner"`
	Weaknesses  Weaknesses    `json:"weaknesses"`
	Environment string        `json:"environment,omitempty"`
	// AlwaysRuns says why the job may have side effects, or is empty.
	AlwaysRuns string `json:"always_runs,omitempty"`
}

// Image is an image that a step, a service or a Dockerfile has used.
type Image struct {
	// Name starts with the registry.
	Name string `json:"name"`
	// Digest is the digest of the platform's manifest.
	Digest digest.Digest `json:"digest"`
	// Imported is true if the name comes from a local import, and no registry vouches for it.
	Imported bool `json:"imported,omitempty"`
	// Job names the job that built the image, if one did.
	Job string `json:"job,omitempty"`
}

// Step is one step of an Execution.
type Step struct {
	Name     string     `json:"name"`
	Status   job.Status `json:"status"`
	ExitCode int        `json:"exit_code,omitempty"`
	// Reused is true if the step, or a layer of its build, may come from an earlier execution. Started is then the
	// time of that execution.
	Reused  bool          `json:"reused,omitempty"`
	Started time.Time     `json:"started,omitzero"`
	Image   digest.Digest `json:"image,omitempty"`
	Run     string        `json:"run,omitempty"`
	Shell   []string      `json:"shell,omitempty"`
	Workdir string        `json:"workdir,omitempty"`
	User    string        `json:"user,omitempty"`
	// Variables holds the step's variables or, for a build, its arguments.
	Variables  map[string]string `json:"variables,omitempty"`
	Secrets    []string          `json:"secrets,omitempty"`
	Dockerfile digest.Digest     `json:"dockerfile,omitempty"`
	Target     string            `json:"target,omitempty"`
	Log        digest.Digest     `json:"log,omitempty"`
}

// Service is a container beside the steps.
type Service struct {
	Name      string            `json:"name"`
	Image     digest.Digest     `json:"image"`
	Variables map[string]string `json:"variables,omitempty"`
}

// Link names the execution of another job that this job has built on. This job took its artifacts or its image or,
// if both digests are empty, only its outputs.
type Link struct {
	Job       string        `json:"job"`
	Statement digest.Digest `json:"statement"`
	Artifacts digest.Digest `json:"artifacts,omitempty"`
	Image     digest.Digest `json:"image,omitempty"`
}

// Runner describes the process that signs a statement, and the host on which it had the steps executed.
type Runner struct {
	// Name is the name of the runner's machine.
	Name string `json:"name"`
	// Key is the ID of the key that signs.
	Key string `json:"key"`
	// Config is a hash of the runner's settings.
	Config digest.Digest `json:"config"`
	Host
	Ingot string `json:"ingot"`
}

// Host describes where the steps were executed, in the host's own words.
type Host struct {
	Host         string   `json:"host,omitempty"`
	Executor     Executor `json:"executor,omitempty"`
	Capabilities []string `json:"capabilities,omitempty"`
	Rootless     bool     `json:"rootless,omitempty"`
	BuildKit     string   `json:"buildkit,omitempty"`
	// Daemon and Runtime are the host's versions of Ingot and runc. A stock daemon reports neither.
	Daemon  string `json:"daemon,omitempty"`
	Runtime string `json:"runtime,omitempty"`
}

// Executor is a kind of host.
type Executor string

// The executors: the home's own daemon, another Ingot daemon, a stock one, and an agent's machine itself.
const (
	Embedded Executor = "embedded"
	Remote   Executor = "remote"
	Stock    Executor = "buildkitd"
	Bare     Executor = "host"
)

// Weaknesses lists the ways in which something that a job's key does not cover could have shaped the job's result.
type Weaknesses struct {
	Network      bool     `json:"network"`
	HostLoopback bool     `json:"host_loopback"`
	CacheMounts  []string `json:"cache_mounts,omitempty"`
	ReusedSteps  []string `json:"reused_steps,omitempty"`
	// Privileged covers the job and its services.
	Privileged bool     `json:"privileged"`
	SSH        bool     `json:"ssh"`
	Devices    []string `json:"devices,omitempty"`
}

// Outcome is what an execution left, apart from its Subjects.
type Outcome struct {
	Status  job.Status        `json:"status"`
	Outputs map[string]string `json:"outputs,omitempty"`
	// Artifacts and ReportFiles are the digests of archives, which also hold modes, links and folders.
	Artifacts   digest.Digest `json:"artifacts,omitempty"`
	ReportFiles digest.Digest `json:"report_files,omitempty"`
	Image       digest.Digest `json:"image,omitempty"`
	// Symlinks holds the target of each link among the artifacts.
	Symlinks map[string]string `json:"symlinks,omitempty"`
	Reports  findings.Summary  `json:"reports"`
}

// Subject is a file or an image that a job made.
type Subject struct {
	Name   string        `json:"name"`
	Digest digest.Digest `json:"digest"`
	Traits
}

// Traits describes a Subject beyond its name and digest.
type Traits struct {
	Kind Kind  `json:"kind"`
	Size int64 `json:"size"`
	// Mode is in octal.
	Mode string `json:"mode,omitempty"`
}

// Kind is a kind of Subject.
type Kind string

// The kinds of Subject. An in-toto statement must have a subject, so a job that made nothing has its key as one.
const (
	KindArtifact Kind = "artifact"
	KindReport   Kind = "report"
	KindImage    Kind = "image"
	kindKey      Kind = "job-key"
)
