package imagebuild

import (
	"bytes"
	"context"
	"fmt"
	"path"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// checkContext fails a build that would quietly use other files than the workspace shows.
func (b *Builder) checkContext(ctx context.Context) (*job.Failure, error) {
	build := b.step().Build
	hasOnlySource := b.Index == 0 && len(b.step().Artifacts) == 0
	if hasOnlySource && !build.Generated {
		return nil, nil
	}
	files, err := b.Files(ctx)
	if err != nil {
		return nil, err
	}

	if build.Generated {
		found, err := files.Stat(ctx, path.Join(pipeline.Workspace, build.Context))
		if err != nil || !found.Mode.IsDir() {
			return &job.Failure{
				Message: fmt.Sprintf("the build's context %s is not a folder of the workspace", build.Context),
				Fix: "its path starts at the project's root; " +
					"it comes from the source, an artifact or an earlier step",
			}, ctx.Err()
		}
	}

	// An error is no failure here, as the job's inputs may leave the Dockerfile out.
	present, err := files.ReadAt(ctx, path.Join(pipeline.Workspace, build.File), 0, len(build.Dockerfile)+1)
	if err == nil && !bytes.Equal(present, build.Dockerfile) {
		return &job.Failure{
			Message: fmt.Sprintf("an artifact or an earlier step has changed %s, but a build reads it from the source",
				build.File),
			Fix: "pass what varies as `args`",
		}, nil
	}
	return nil, ctx.Err()
}
