package translate

import (
	"path"

	"github.com/moby/buildkit/client/llb"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// AddFiles returns the filesystem after a step's source and artifacts have arrived in the workspace.
func (c Chain) AddFiles(step *job.Step, settings Settings) Chain {
	// actions collects the operations of one layer. A nil action is the empty list.
	var actions *llb.FileAction
	if !c.hasWorkspace {
		actions = c.mkdirAll(pipeline.Workspace)
		c.hasWorkspace = true
	}

	if source := settings.Archives[step.Source]; source.Base != "" {
		// In a layer of its own, the base stays cached whatever follows it.
		c.state = c.state.File(c.unpack(actions, source.Base))
		actions = nil
		for _, name := range source.Removed {
			// The file may be a dangling link. BuildKit takes such a link for a missing file, which must be no error.
			actions = actions.Rm(path.Join(pipeline.Workspace, name), llb.WithAllowNotFound(true))
		}
		actions = c.unpack(actions, source.Patch)
	}
	for _, extra := range step.Extras() {
		actions = c.unpack(actions, settings.Archives[extra].Base)
	}
	for _, artifacts := range step.Artifacts {
		actions = c.unpack(actions, artifacts.Archive)
	}

	if actions != nil {
		c.state = c.state.File(actions)
	}
	return c
}

// unpack appends an action that unpacks an archive into the workspace, unless the digest is empty. The archive is one
// blob of the store, which BuildKit checks against the digest.
func (c Chain) unpack(actions *llb.FileAction, archive digest.Digest) *llb.FileAction {
	if archive == "" {
		return actions
	}
	const fileName = "files.tar"
	blob := llb.OCILayoutBlob(
		stepcall.Store+"/files@"+archive.String(),
		llb.ImageBlobOCIStore("", stepcall.Store),
		llb.Filename(fileName),
	)
	return actions.Copy(blob, fileName, pipeline.Workspace+"/", &llb.CopyInfo{AttemptUnpack: true, ChownOpt: c.owner()})
}
