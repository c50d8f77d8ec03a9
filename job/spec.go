// Package job describes one resolved job: what it is to do (Spec), the key under which its result is stored (Key),
// what an execution leaves behind (Result), how the job ended in a run (Outcome), and what happened on the way (Event).
//
// The package's exported names stay compatible between releases.
package job

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	// go-digest computes only the hashes that are linked in.
	_ "crypto/sha256"
)

// keyFormat is part of every key. Raise it whenever an unchanged Spec comes to mean something else, so that no
// result of an earlier release is reused.
const keyFormat = 2

// Key is the hash of all that a job or a step can see. Two jobs with the same key may share a result.
type Key digest.Digest

// Spec is a job with nothing left to resolve. Its key is the hash of its JSON. Tag a new field omitempty, so that the
// keys of existing pipelines stay the same. To keep a field out of the key, tag it json:"-" and add it to the list
// exempt in spec_test.go.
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
	// RunsOn holds, sorted, the capabilities that the job asks for. They are in the key, as a pass on one kind of
	// machine says nothing about another.
	RunsOn []string `json:"runs_on,omitempty"`
	// Environment is the target of a deployment. It is in the key because it decides the values of the job's secrets,
	// which are not.
	Environment string `json:"environment,omitempty"`
}

// Cache is a cache mount: a folder that keeps its files between runs. Only one job at a time uses a Locked one.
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

// When says whether a step runs after the earlier steps have passed, after one has failed, or in both cases. For a job,
// it refers to the job's needs in the same way.
type When string

// The values of When. The zero value runs only if all earlier steps, or all needs, have passed.
const (
	WhenPassed When = ""
	WhenFailed When = "failed"
	WhenAlways When = "always"
)

// Step is one script or image build, and the files that arrive in the workspace before it. The files arrive even if
// the step is skipped.
type Step struct {
	Name string `json:"-"`
	// Source identifies the source files that this step adds, if any.
	Source digest.Digest `json:"source,omitempty"`
	// OwnInputs is true if the step has `inputs` of its own, as a step that installs dependencies typically has.
	OwnInputs bool `json:"own_inputs,omitempty"`
	// History identifies the .git folder that this step adds, if any.
	History digest.Digest `json:"history,omitempty"`
	// GitIndex identifies the index that this step puts into the .git folder, if any. The index tells git which files
	// to expect in the workspace.
	GitIndex digest.Digest `json:"git_index,omitempty"`
	// Folders identifies the empty folders that this step adds, if any.
	Folders digest.Digest `json:"folders,omitempty"`
	// Artifacts holds the artifacts of the job's needs. They are unpacked in order, over the source files.
	Artifacts []Handover `json:"artifacts,omitempty"`
	// Services start before this step, and run to the end of the job.
	Services []Service `json:"services,omitempty"`

	Skip         bool `json:"skip,omitempty"`
	When         When `json:"when,omitempty"`
	AllowFailure bool `json:"allow_failure,omitempty"`
	Retries      int  `json:"-"`

	// Build is nil for a step that runs a script.
	Build *Build `json:"build,omitempty"`
	// Image is the digest of a manifest for the job's platform.
	Image digest.Digest `json:"image,omitempty"`
	Run   string        `json:"run,omitempty"`
	// Shell is empty for the default shell.
	Shell []string          `json:"shell,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	// Own names the variables that the step sets itself, which an earlier step cannot override through $INGOT_ENV.
	Own     []string `json:"own,omitempty"`
	Secrets []Secret `json:"secrets,omitempty"`
	Workdir string   `json:"workdir,omitempty"`
	// User is empty for root.
	User string `json:"user,omitempty"`
	// Timeout is zero if only the job's time-out applies.
	Timeout time.Duration `json:"-"`
	// AlwaysRuns is the reason why the step is never reused, or empty.
	AlwaysRuns string `json:"always_runs,omitempty"`
	// MaxAge is how long an execution of the step may be reused. Zero sets no limit.
	MaxAge time.Duration `json:"-"`
	// Downloads is not in the key. Each lookup compares it with the hosts that the stored execution has reached.
	Downloads Downloads `json:"-"`
}

// Extras returns the digests of the step's files that are neither source files nor artifacts, in the order of
// unpacking. The digest is empty for each part that the step lacks.
func (s *Step) Extras() []digest.Digest {
	return []digest.Digest{s.Folders, s.History, s.GitIndex}
}

// Build is the build of an image from the workspace.
type Build struct {
	// File is the path of the Dockerfile in the source.
	File       string `json:"file"`
	Dockerfile []byte `json:"dockerfile"`
	// Generated is true if the source lacks the context's folder, which a step or an artifact must then create.
	Generated bool `json:"generated,omitempty"`
	// Context is a path from the workspace, and Ignore holds the patterns of .dockerignore.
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
	// Ready is a command that passes once the service is ready, or empty.
	Ready      []string `json:"ready,omitempty"`
	Privileged bool     `json:"privileged,omitempty"`
}

// Handover is the archive of artifacts that a job gets from one of its needs.
type Handover struct {
	Job     string        `json:"job"`
	Archive digest.Digest `json:"archive"`
}

// Secret says in which variable or file a step finds a secret. No Spec holds a secret's value.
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

// StepKey returns the key of the step at an index, given the execution of the step before it. Jobs whose first
// steps are the same share the keys of those steps.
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

// AlwaysRunning returns the first step that always runs, and so keeps the job's result from being reused, or nil. A
// step that runs only after a failure does not count, as it has not run in a job that passed.
func (s *Spec) AlwaysRunning() *Step {
	for i, step := range s.Steps {
		if step.AlwaysRuns != "" && !step.Skip && step.When != WhenFailed {
			return &s.Steps[i]
		}
	}
	return nil
}

// HasEffects reports whether the job declares a side effect: one of its steps always runs and is not skipped. That
// includes a step that runs only after a failure. A job that declares none may still have one, by connecting to a host
// that its `downloads` does not allow, but that shows only while the job executes.
func (s *Spec) HasEffects() bool {
	return slices.ContainsFunc(s.Steps, func(step Step) bool { return step.AlwaysRuns != "" && !step.Skip })
}

// AgeLimit returns how long an earlier execution of the step may be reused. Zero means that there is no limit. The
// limit for downloads applies only if the execution has connected to the outside.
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
	limit := s.AgeLimit(earlier)
	if limit <= 0 || earlier.Status == Skipped {
		return false
	}
	// A negative age means that the clock was set back, so the true age is not known.
	age := now.Sub(earlier.Started)
	return age > limit || age < 0
}

// OnlyDownloaded reports whether an execution of the step has reached no host but those of its Downloads.
func (s *Step) OnlyDownloaded(earlier StepResult) bool {
	return len(s.Downloads.Unlisted(earlier.Reached)) == 0
}
