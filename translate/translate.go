// Package translate lowers one resolved job to LLB. It does no I/O, and the
// same arguments always give the same definition.
package translate

import (
	"context"
	_ "embed"
	"maps"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/client/llb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/stepcall"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// wrapper is PID 1 of every step. Its arguments are the execution, the script,
// and the shell if there is one. It joins the two output streams, so that they
// keep their order. When the time is up it sends TERM to all processes and,
// five seconds later, KILL; cancelling the step instead would lose its reports.
// The script runs in the foreground, as a shell starts background commands
// with SIGINT ignored.
//
//go:embed wrapper.sh
var wrapper string

// Settings is what a step's definition needs beyond its job's Spec. None of it
// changes what the step can see, so none is in the job's key.
type Settings struct {
	// Execution sets this step apart from all others in BuildKit's cache.
	// IgnoreCache would not: overlapping runs would still share the step, and
	// with it one run's secrets.
	Execution job.Execution
	// SourceArchive is the blob that holds the step's Source.
	SourceArchive digest.Digest
	// CacheIDs names the volume behind each of the job's caches.
	CacheIDs map[string]string
}

// Chain is a job's filesystem after some of its steps. The workspace lies
// inside the root filesystem: with a second output from each step, BuildKit
// takes exponential time to merge overlapping runs.
type Chain struct {
	spec  *job.Spec
	state llb.State
	// steps counts the steps so far.
	steps int
}

// Start returns a job's filesystem before its first step.
func Start(spec *job.Spec) Chain {
	image := llb.OCILayout(stepcall.Store+"/image@"+spec.Sandbox.Image.String(), llb.OCIStore("", stepcall.Store))
	return Chain{spec: spec, state: image}
}

// Next returns the filesystem after one more step.
func (c Chain) Next(settings Settings) Chain {
	step := &c.spec.Steps[c.steps]
	state := c.state
	if c.steps > 0 && !isRoot(step.User) && step.User != c.spec.Steps[c.steps-1].User {
		state = state.Run(llb.Args([]string{"chown", "-hR", step.User, pipeline.Workspace}), llb.Network(llb.NetModeNone)).Root()
	}
	if files := c.addFiles(step, settings); files != nil {
		state = state.File(files)
	}
	return Chain{spec: c.spec, state: state.Run(c.runOptions(step, settings)...).Root(), steps: c.steps + 1}
}

// Marshal returns the chain's definition.
func (c Chain) Marshal(ctx context.Context) (*llb.Definition, error) {
	platform, err := platforms.Parse(c.spec.Sandbox.Platform)
	if err != nil {
		return nil, err
	}
	return c.state.Marshal(ctx, llb.Platform(platform))
}

func isRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "root" || name == "0"
}

// addFiles unpacks a step's source and artifacts, or returns nil if it has none.
// Each archive is one blob that BuildKit checks against its digest.
func (c Chain) addFiles(step *job.Step, settings Settings) *llb.FileAction {
	const archiveName = "files.tar"
	var owner *llb.ChownOpt
	if !isRoot(step.User) {
		user := llb.WithUser(step.User).(llb.ChownOpt)
		owner = &user
	}
	var action *llb.FileAction
	if c.steps == 0 {
		action = llb.Mkdir(pipeline.Workspace, 0o755, &llb.MkdirInfo{MakeParents: true, ChownOpt: owner})
	}
	var archives []digest.Digest
	if step.Source != "" {
		archives = append(archives, settings.SourceArchive)
	}
	for _, handover := range step.Artifacts {
		archives = append(archives, handover.Archive)
	}
	for _, archive := range archives {
		blob := llb.OCILayoutBlob(stepcall.Store+"/files@"+archive.String(), llb.ImageBlobOCIStore("", stepcall.Store), llb.Filename(archiveName))
		action = action.Copy(blob, archiveName, pipeline.Workspace+"/", &llb.CopyInfo{AttemptUnpack: true, ChownOpt: owner})
	}
	return action
}

func (c Chain) runOptions(step *job.Step, settings Settings) []llb.RunOption {
	call := stepcall.Call{Execution: settings.Execution, Once: step.AlwaysRuns != ""}
	options := []llb.RunOption{
		llb.Args(call.Args(wrapper, slices.Concat([]string{step.Run}, step.Shell))),
		llb.Dir(step.Workdir),
		llb.User(step.User),
		llb.WithCustomName(c.spec.Name + ": " + step.Name),
		// As a secret, the time that is left stays out of BuildKit's key.
		llb.AddSecret("INGOT_TIMEOUT", llb.SecretID(stepcall.TimeoutSecret), llb.SecretAsEnv(true)),
	}
	if c.spec.Sandbox.NoNetwork {
		options = append(options, llb.Network(llb.NetModeNone))
	}
	for _, name := range slices.Sorted(maps.Keys(step.Env)) {
		options = append(options, llb.AddEnv(name, step.Env[name]))
	}
	for _, cache := range c.spec.Sandbox.Caches {
		// The runner does the locking, for the length of the whole job.
		options = append(options, llb.AddMount(cache.Path, llb.Scratch(), llb.AsPersistentCacheDir(settings.CacheIDs[cache.Name], llb.CacheMountShared)))
	}
	for _, secret := range step.Secrets {
		if secret.Env != "" {
			options = append(options, llb.AddSecret(secret.Env, llb.SecretID(secret.Name), llb.SecretAsEnv(true)))
		}
		if secret.File != "" {
			// The user's number is not known here, and only this step sees the file.
			mode := 0o444
			if isRoot(step.User) {
				mode = 0o400
			}
			options = append(options, llb.AddSecret(secret.File, llb.SecretID(secret.Name), llb.SecretFileOpt(0, 0, mode)))
		}
	}
	return options
}
