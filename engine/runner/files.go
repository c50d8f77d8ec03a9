package runner

import (
	"context"
	"maps"
	"path"
	"strings"

	gateway "github.com/moby/buildkit/frontend/gateway/client"

	"github.com/ingot-ci/ingot/internal/source/frozen"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// prepareSource comes before a step's source arrives. Where its base holds a
// path that is then removed, what the workspace had there would go with it.
func (e *execution) prepareSource(ctx context.Context, step *job.Step) error {
	files := e.Archives[step.Source]
	if len(files.Removed) == 0 {
		return nil
	}
	workspace := e.left()
	err := error(nil)
	if e.folder == nil {
		workspace, err = e.reference(ctx, e.chain)
	}
	if err != nil || workspace == nil || !holdsAny(ctx, workspace, pipeline.Workspace, files.Removed) {
		return err
	}
	files.Base, err = frozen.Trim(e.Blobs, files.Base, files.Removed)
	files.Removed = nil
	e.Archives = maps.Clone(e.Archives)
	e.Archives[step.Source] = files
	return err
}

// holdsAny is true in case of doubt. It lists folders, as a stat would follow a link.
func holdsAny(ctx context.Context, files filesystem, root string, paths []string) bool {
	listed := map[string]bool{}
	present := map[string]bool{}
	for _, name := range paths {
		if folder := path.Dir(name); !listed[folder] {
			listed[folder] = true
			children, err := files.ReadDir(ctx, gateway.ReadDirRequest{Path: path.Join(root, folder)})
			if err != nil && !strings.HasSuffix(err.Error(), notFound) {
				return true
			}
			for _, child := range children {
				present[path.Join(folder, child.Path)] = true
			}
		}
		if present[name] {
			return true
		}
	}
	return false
}
