// Package translate lowers one resolved job to LLB, the graph of operations that BuildKit executes. It does no I/O,
// and the same arguments always give the same definition. The files in testdata show the LLB of typical steps.
//
// This package is not stable: only pipeline and job keep their exported names.
package translate

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/client/llb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// Settings is what a step's LLB needs beyond its job's Spec. No setting changes what the step can see, so none is in
// the job's key.
type Settings struct {
	// Execution sets this step apart from all others in BuildKit's cache. llb.IgnoreCache would not do that:
	// overlapping runs would still share the step, and with it one run's secrets.
	Execution job.Execution
	// Unrepeatable is true if no later run can use the step's filesystem.
	Unrepeatable bool
	// Archives maps the step's Source and Extras to the blobs that hold their files.
	Archives map[digest.Digest]archive.Files
	// Volumes maps the name of each of the job's cache mounts to the id of its volume in BuildKit.
	Volumes map[string]string
	// Stock is nil for Ingot's own daemon.
	Stock *Stock
}

// Chain is a job's filesystem after some of its steps. Its methods return a longer chain, and leave their receiver as
// it was.
//
// The workspace lies inside the root filesystem. As a mount of its own it would give each step a second output, and
// BuildKit would take exponential time to merge overlapping runs.
type Chain struct {
	spec  *job.Spec
	state llb.State
	// image and user are those of the latest script. Before any script has run, they are those of the first one.
	image digest.Digest
	user  string
	// otherImages holds, for each image that the job has left, the filesystem as its last step there left it.
	otherImages map[digest.Digest]llb.State
	// hasWorkspace is true once the workspace has been created.
	hasWorkspace bool
	// hadSecret is true after a step with a secret.
	hadSecret bool
}

// Start returns a job's filesystem before its first step.
func Start(spec *job.Spec) Chain {
	for _, step := range spec.Steps {
		if step.Image != "" {
			return Chain{spec: spec, state: imageState(step.Image), image: step.Image, user: step.User}
		}
	}
	return Chain{spec: spec, state: llb.Scratch()}
}

// Service returns the filesystem of one of a job's services.
func Service(spec *job.Spec, service *job.Service) Chain {
	return Chain{spec: spec, state: imageState(service.Image)}
}

// imageState returns the filesystem of an image in the home's store.
func imageState(image digest.Digest) llb.State {
	return llb.OCILayout(stepcall.Store+"/image@"+image.String(), llb.OCIStore("", stepcall.Store))
}

// Run returns the filesystem after a step's files have arrived and its script has run.
func (c Chain) Run(step *job.Step, settings Settings) Chain {
	needsChown := c.needsChown(step)
	if step.Image != c.image {
		c = c.switchImage(step.Image, settings)
	}
	if needsChown {
		chown := llb.Args([]string{"chown", "-hR", cmp.Or(step.User, "0:0"), pipeline.Workspace})
		c.state = c.state.Run(chown, llb.Network(llb.NetModeNone)).Root()
	}
	c.user = step.User
	c = c.AddFiles(step, settings)
	c = c.makeCacheParents()

	c.hadSecret = c.hadSecret || len(step.Secrets) > 0
	c.state = c.state.Run(runOptions(c.spec, step, settings)...).Root()
	return c
}

// Resume is like Run, for a step that was executed on another host, and whose filesystem has arrived as an image.
func (c Chain) Resume(step *job.Step, settings Settings, filesystem digest.Digest) Chain {
	c = c.Run(step, settings)
	c.state = imageState(filesystem)
	return c
}

// needsChown reports whether the workspace has to be given to the user of the next step. One name may be different
// users in different images.
func (c Chain) needsChown(next *job.Step) bool {
	if !c.hasWorkspace || (next.Image == c.image && next.User == c.user) {
		return false
	}
	if !isRoot(next.User) {
		return true
	}
	// Root can write to any file, but git refuses a checkout that another user owns.
	hasGit := slices.ContainsFunc(c.spec.Steps, func(step job.Step) bool { return step.History != "" })
	return hasGit && !isRoot(c.user)
}

// makeCacheParents creates the folders above the cache mounts for the current user. The container runtime would
// create them for root.
func (c Chain) makeCacheParents() Chain {
	if isRoot(c.user) {
		return c
	}
	for _, cache := range c.spec.Sandbox.Caches {
		parent := path.Dir(cache.Path)
		if parent != "/" && parent != pipeline.Workspace {
			c.state = c.state.File(c.mkdirAll(parent))
		}
	}
	return c
}

// switchImage carries the workspace into another image. If the job has been in that image before, it finds the rest
// of the filesystem as it left it.
func (c Chain) switchImage(image digest.Digest, settings Settings) Chain {
	target, wasUsed := c.otherImages[image]
	if !wasUsed {
		target = imageState(image)
	}
	if c.hasWorkspace {
		target = c.copyWorkspace(target, c.hadSecret && settings.Unrepeatable)
	}

	// Earlier Chain values share the map, so this one needs a copy.
	otherImages := map[digest.Digest]llb.State{}
	maps.Copy(otherImages, c.otherImages)
	otherImages[c.image] = c.state

	c.otherImages = otherImages
	c.state = target
	c.image = image
	return c
}

// copyWorkspace returns the target with its workspace replaced by the chain's.
//
// If unrepeatable is true, the copy may hold a secret, and gets a mark that has it deleted after the run. It is no
// descendant of the step that had the secret, so it would not be deleted together with that step's filesystem.
func (c Chain) copyWorkspace(target llb.State, unrepeatable bool) llb.State {
	removal := llb.Rm(pipeline.Workspace, llb.WithAllowNotFound(true))
	if !unrepeatable {
		return target.File(removal.Copy(c.state, pipeline.Workspace, "/"))
	}
	// Removing the workspace a second time changes no file, but gives this copy a different cache key in BuildKit.
	// Otherwise a reusable step could share the copy, and would be deleted together with it.
	removal = removal.Rm(pipeline.Workspace, llb.WithAllowNotFound(true))
	markedName := llb.WithCustomName("copy the workspace" + stepcall.MarkUnrepeatable)
	return target.File(removal.Copy(c.state, pipeline.Workspace, "/"), markedName)
}

// mkdirAll creates a folder and its parents for the current user.
func (c Chain) mkdirAll(folder string) *llb.FileAction {
	return llb.Mkdir(folder, 0o755, &llb.MkdirInfo{MakeParents: true, ChownOpt: c.owner()})
}

// owner returns the option that gives new files to the current user. It is nil for root.
func (c Chain) owner() *llb.ChownOpt {
	if isRoot(c.user) {
		return nil
	}
	return new(llb.WithUser(c.user).(llb.ChownOpt))
}

// isRoot reports whether a step's user is root. The user is empty, USER or USER:GROUP.
func isRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "root" || name == "0"
}

// Marshal returns the chain's definition, for the job's platform.
func (c Chain) Marshal(ctx context.Context) (*llb.Definition, error) {
	platform, err := platforms.Parse(c.spec.Sandbox.Platform)
	if err != nil {
		return nil, err
	}
	return c.state.Marshal(ctx, llb.Platform(platform))
}
