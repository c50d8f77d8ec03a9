// Package translate lowers one resolved job to LLB. It does no I/O, and the
// same arguments always give the same definition.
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

// Settings is what a step's definition needs beyond its job's Spec. None of it
// changes what the step can see, so none is in the job's key.
type Settings struct {
	// Execution sets this step apart from all others in BuildKit's cache.
	// IgnoreCache would not: overlapping runs would still share the step, and
	// with it one run's secrets.
	Execution job.Execution
	// Once is true where no later run can use the step's filesystem.
	Once bool
	// Archives maps the step's Source and Extras to the blobs that hold them.
	Archives map[digest.Digest]archive.Files
	// CacheIDs names the volume behind each of the job's caches.
	CacheIDs map[string]string
	// Stock is nil for Ingot's own daemon.
	Stock *Stock
}

// Chain is a job's filesystem after some of its steps. The workspace lies
// inside the root filesystem: with a second output from each step, BuildKit
// takes exponential time to merge overlapping runs.
type Chain struct {
	spec  *job.Spec
	state llb.State
	// image and user are those of the latest script, or else of the first.
	image digest.Digest
	user  string
	// parked holds what earlier steps left of other images.
	parked map[digest.Digest]llb.State
	begun  bool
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

// Service returns the filesystem of a job's service.
func Service(spec *job.Spec, service *job.Service) Chain {
	return Chain{spec: spec, state: imageState(service.Image)}
}

func imageState(image digest.Digest) llb.State {
	return llb.OCILayout(stepcall.Store+"/image@"+image.String(), llb.OCIStore("", stepcall.Store))
}

// Run returns the filesystem after a step's files have arrived and its script has run.
func (c Chain) Run(step *job.Step, settings Settings) Chain {
	newUser := !c.begun || step.Image != c.image || step.User != c.user
	if step.Image != c.image {
		c = c.moveTo(step.Image, settings)
	}
	// Root can write anyway, but git refuses another user's checkout.
	hasGit := slices.ContainsFunc(c.spec.Steps, func(s job.Step) bool { return s.History != "" })
	if c.begun && newUser && (!isRoot(step.User) || hasGit && !isRoot(c.user)) {
		c.state = c.state.Run(llb.Args([]string{"chown", "-hR", cmp.Or(step.User, "0:0"), pipeline.Workspace}),
			llb.Network(llb.NetModeNone)).Root()
	}
	c.user = step.User
	c = c.AddFiles(step, settings)
	// The runtime would make the folders above a cache for root.
	for _, cache := range c.spec.Sandbox.Caches {
		if parent := path.Dir(cache.Path); !isRoot(c.user) && parent != "/" && parent != pipeline.Workspace {
			c.state = c.state.File(llb.Mkdir(parent, 0o755, &llb.MkdirInfo{MakeParents: true, ChownOpt: c.owner()}))
		}
	}
	c.hadSecret = c.hadSecret || len(step.Secrets) > 0
	c.state = c.state.Run(runOptions(c.spec, step, settings)...).Root()
	return c
}

// Resume is Run for a step that executed elsewhere, and left the filesystem of an image.
func (c Chain) Resume(step *job.Step, settings Settings, filesystem digest.Digest) Chain {
	c = c.Run(step, settings)
	c.state = imageState(filesystem)
	return c
}

// moveTo carries the workspace into another image, as earlier steps left that.
func (c Chain) moveTo(image digest.Digest, settings Settings) Chain {
	target, returning := c.parked[image]
	if !returning {
		target = imageState(image)
	}
	c.parked = maps.Clone(c.parked)
	if c.parked == nil {
		c.parked = map[digest.Digest]llb.State{}
	}
	c.parked[c.image] = c.state
	if c.begun {
		target = c.copyWorkspace(target, c.hadSecret && settings.Once)
	}
	c.state = target
	c.image = image
	return c
}

// copyWorkspace marks a copy that may hold a secret. The copy is no child of the step
// that had the secret, so it would not be deleted with that.
func (c Chain) copyWorkspace(target llb.State, once bool) llb.State {
	const name = "copy the workspace"
	action := llb.Rm(pipeline.Workspace, llb.WithAllowNotFound(true))
	if !once {
		return target.File(action.Copy(c.state, pipeline.Workspace, "/"))
	}
	// The repeated removal gives the copy a key of its own, so that no reusable step comes to build on it.
	action = action.Rm(pipeline.Workspace, llb.WithAllowNotFound(true))
	return target.File(action.Copy(c.state, pipeline.Workspace, "/"), llb.WithCustomName(name+stepcall.MarkOnce))
}

// AddFiles returns the filesystem after a step's source and artifacts have
// arrived. Each archive is one blob that BuildKit checks against its digest.
func (c Chain) AddFiles(step *job.Step, settings Settings) Chain {
	var action *llb.FileAction
	unpack := func(archive digest.Digest) {
		const name = "files.tar"
		if archive != "" {
			blob := llb.OCILayoutBlob(stepcall.Store+"/files@"+archive.String(),
				llb.ImageBlobOCIStore("", stepcall.Store), llb.Filename(name))
			action = action.Copy(blob, name, pipeline.Workspace+"/", &llb.CopyInfo{
				AttemptUnpack: true,
				ChownOpt:      c.owner(),
			})
		}
	}
	if !c.begun {
		action = llb.Mkdir(pipeline.Workspace, 0o755, &llb.MkdirInfo{MakeParents: true, ChownOpt: c.owner()})
	}
	if source := settings.Archives[step.Source]; source.Base != "" {
		// In a layer of its own, the base stays cached whatever follows it.
		unpack(source.Base)
		c.state = c.state.File(action)
		action = nil
		for _, name := range source.Removed {
			// To BuildKit, a link that leads nowhere is not found.
			action = action.Rm(path.Join(pipeline.Workspace, name), llb.WithAllowNotFound(true))
		}
		unpack(source.Patch)
	}
	for _, extra := range step.Extras() {
		unpack(settings.Archives[extra].Base)
	}
	for _, handover := range step.Artifacts {
		unpack(handover.Archive)
	}
	c.begun = true
	if action != nil {
		c.state = c.state.File(action)
	}
	return c
}

func (c Chain) owner() *llb.ChownOpt {
	if isRoot(c.user) {
		return nil
	}
	return new(llb.WithUser(c.user).(llb.ChownOpt))
}

func isRoot(user string) bool {
	name, _, _ := strings.Cut(user, ":")
	return name == "" || name == "root" || name == "0"
}

// Marshal returns the chain's definition.
func (c Chain) Marshal(ctx context.Context) (*llb.Definition, error) {
	platform, err := platforms.Parse(c.spec.Sandbox.Platform)
	if err != nil {
		return nil, err
	}
	return c.state.Marshal(ctx, llb.Platform(platform))
}
