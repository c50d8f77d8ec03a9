// Package job describes one resolved job: what it is to do, its key, its
// result, and the events of its execution.
package job

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	// go-digest computes only the hashes that are linked in.
	_ "crypto/sha256"
)

// keyFormat changes whenever the same Spec comes to mean something else.
const keyFormat = 2

// Key identifies all that a job or a step can see.
type Key digest.Digest

// Spec is a job with nothing left to resolve. Its JSON form is what its key
// hashes, so a field is in the key unless it is tagged "-". An empty field is
// omitted, so that adding one leaves the keys of earlier pipelines alone.
type Spec struct {
	Name      string        `json:"name"`
	Sandbox   Sandbox       `json:"sandbox"`
	Steps     []Step        `json:"steps"`
	Artifacts []string      `json:"artifacts,omitempty"`
	Reports   []Report      `json:"reports,omitempty"`
	Timeout   time.Duration `json:"-"`
	Retries   int           `json:"-"`
}

// Sandbox is what all steps of a job share.
type Sandbox struct {
	Platform string `json:"platform"`
	// Host is true where the steps run directly on the machine, in no container.
	Host       bool     `json:"host,omitempty"`
	NoNetwork  bool     `json:"no_network,omitempty"`
	Caches     []Cache  `json:"caches,omitempty"`
	Privileged bool     `json:"privileged,omitempty"`
	SSH        bool     `json:"ssh,omitempty"`
	Devices    []string `json:"devices,omitempty"`
	MilliCPU   int64    `json:"milli_cpu,omitempty"`
	Memory     int64    `json:"memory,omitempty"`
	// RunsOn holds the capabilities that the job asks for, in order. A pass on one kind of machine says nothing of another.
	RunsOn []string `json:"runs_on,omitempty"`
	// Environment is the target of a deployment. It decides which values the secrets have, which no key holds.
	Environment string `json:"environment,omitempty"`
}

// Cache is a folder that stays warm between runs.
type Cache struct {
	Name   string `json:"name"`
	Path   string `json:"path"`
	Locked bool   `json:"locked,omitempty"`
}

// Report names the files of one kind of report.
type Report struct {
	Kind  string   `json:"kind"`
	Globs []string `json:"globs"`
}

// When says after which endings of the earlier steps, or needs, one runs.
type When string

// The zero When means that all have passed.
const (
	WhenPassed When = ""
	WhenFailed When = "failed"
	WhenAlways When = "always"
)

// Step is one script or image build, and the files that arrive before it. They
// arrive even if the step is skipped.
type Step struct {
	Name string `json:"-"`
	// Source identifies the source files that this step adds, if any.
	Source digest.Digest `json:"source,omitempty"`
	// OwnInputs is true where the step names those itself, as one that installs dependencies does.
	OwnInputs bool `json:"own_inputs,omitempty"`
	// History identifies the .git folder that this step adds, if any.
	History digest.Digest `json:"history,omitempty"`
	// GitIndex identifies the index that this step puts into that folder, if any. It says which files git is to expect.
	GitIndex digest.Digest `json:"git_index,omitempty"`
	// Folders identifies the empty folders that this step adds, if any.
	Folders digest.Digest `json:"folders,omitempty"`
	// Artifacts are unpacked in order, over the source.
	Artifacts []Handover `json:"artifacts,omitempty"`
	// Services start before this step, and run to the end of the job.
	Services []Service `json:"services,omitempty"`

	Skip         bool `json:"skip,omitempty"`
	When         When `json:"when,omitempty"`
	AllowFailure bool `json:"allow_failure,omitempty"`
	Retries      int  `json:"-"`

	Build *Build `json:"build,omitempty"`
	// Image is the digest of a manifest for the job's platform.
	Image digest.Digest `json:"image,omitempty"`
	Run   string        `json:"run,omitempty"`
	// Shell is empty for the default shell.
	Shell []string          `json:"shell,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	// Own names the variables that $INGOT_ENV cannot override.
	Own     []string `json:"own,omitempty"`
	Secrets []Secret `json:"secrets,omitempty"`
	Workdir string   `json:"workdir,omitempty"`
	// User is empty for root.
	User string `json:"user,omitempty"`
	// Timeout is zero where only the job's applies.
	Timeout time.Duration `json:"-"`
	// AlwaysRuns is the reason why the step is never reused, or empty.
	AlwaysRuns string `json:"always_runs,omitempty"`
	// MaxAge is zero where an execution never expires.
	MaxAge time.Duration `json:"-"`
	// Downloads is compared with what an execution has reached, each time that one is looked up.
	Downloads Downloads `json:"-"`
}

// Extras returns what identifies each part of the step's files that is neither
// source nor artifact, in the order of unpacking. One that it lacks is empty.
func (s *Step) Extras() []digest.Digest {
	return []digest.Digest{s.Folders, s.History, s.GitIndex}
}

// Build is the build of an image from the workspace.
type Build struct {
	// File is the path of the Dockerfile in the source.
	File       string `json:"file"`
	Dockerfile []byte `json:"dockerfile"`
	// Generated is true where the source lacks the context, which a step or an artifact must then bring.
	Generated bool `json:"generated,omitempty"`
	// Context is a path from the workspace, and Ignore the patterns of .dockerignore.
	Context   string            `json:"context"`
	Ignore    []string          `json:"ignore,omitempty"`
	Target    string            `json:"target,omitempty"`
	Args      map[string]string `json:"args,omitempty"`
	Platforms []string          `json:"platforms"`
	Bases     []Base            `json:"bases,omitempty"`
	// KeepsLayers is true where the layers stay cached although the step always runs.
	KeepsLayers bool `json:"keeps_layers,omitempty"`
}

// Base is an image that a Dockerfile uses.
type Base struct {
	Name     string        `json:"name"`
	Platform string        `json:"platform"`
	Image    digest.Digest `json:"image"`
}

// Service is a container beside a job's steps.
type Service struct {
	Name    string            `json:"name"`
	Image   digest.Digest     `json:"image"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	User    string            `json:"user,omitempty"`
	// Ready is a command, or empty.
	Ready      []string `json:"ready,omitempty"`
	Privileged bool     `json:"privileged,omitempty"`
}

// Handover is the artifacts of a needed job.
type Handover struct {
	Job     string        `json:"job"`
	Archive digest.Digest `json:"archive"`
}

// Secret says where a step finds a secret's value, which no Spec holds.
type Secret struct {
	Name string `json:"name"`
	Env  string `json:"env,omitempty"`
	File string `json:"file,omitempty"`
	// Audience is set where the secret is an identity token.
	Audience string `json:"audience,omitempty"`
}

// Key returns the key under which the job's result is stored.
func (s *Spec) Key() Key {
	return hash(struct {
		Format int   `json:"format"`
		Job    *Spec `json:"job"`
	}{keyFormat, s})
}

// Execution names one execution of a step, and the filesystem that it left.
// It is random, and no second execution ever takes the same name.
type Execution string

// StepKey returns the key of the step at an index, when it follows the given
// execution of the step before. Jobs that begin alike share these keys.
func (s *Spec) StepKey(index int, after Execution) Key {
	return hash(struct {
		Format  int       `json:"format"`
		After   Execution `json:"after"`
		Sandbox Sandbox   `json:"sandbox"`
		Step    Step      `json:"step"`
	}{keyFormat, after, s.Sandbox, s.Steps[index]})
}

func hash[T any](description T) Key {
	data, err := json.Marshal(description)
	if err != nil {
		panic(err) // A Spec holds only text, numbers and lists of them.
	}
	return Key(digest.FromBytes(data))
}

// AlwaysRunning returns the first step that keeps the job's result from being
// reused, or nil. One that runs only after a failure is not in such a result.
func (s *Spec) AlwaysRunning() *Step {
	for i, step := range s.Steps {
		if step.AlwaysRuns != "" && !step.Skip && step.When != WhenFailed {
			return &s.Steps[i]
		}
	}
	return nil
}

// HasEffects reports whether executing the job may do more than its result shows.
func (s *Spec) HasEffects() bool {
	return slices.ContainsFunc(s.Steps, func(step Step) bool { return step.AlwaysRuns != "" && !step.Skip })
}

// AgeLimit returns how long an execution of the step may be reused. Zero is for ever.
func (s *Step) AgeLimit(earlier StepResult) time.Duration {
	if len(earlier.Reached) == 0 || s.Downloads.MaxAge == 0 {
		return s.MaxAge
	}
	if s.MaxAge == 0 {
		return s.Downloads.MaxAge
	}
	return min(s.MaxAge, s.Downloads.MaxAge)
}

// Expired reports whether an execution of the step is too old to reuse.
func (s *Step) Expired(earlier StepResult, now time.Time) bool {
	age := now.Sub(earlier.Started)
	limit := s.AgeLimit(earlier)
	// A negative age means that the clock was set back, and proves nothing.
	return limit > 0 && earlier.Status != Skipped && (age > limit || age < 0)
}

// OnlyDownloaded reports whether an execution of the step has reached no host but those of its Downloads.
func (s *Step) OnlyDownloaded(earlier StepResult) bool {
	return len(s.Downloads.Unlisted(earlier.Reached)) == 0
}
