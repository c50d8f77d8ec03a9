package runner

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path"

	gateway "github.com/moby/buildkit/frontend/gateway/client"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// checkContext catches a build that would quietly use other files than the workspace shows.
func (e *execution) checkContext(ctx context.Context, index int) (*job.Failure, error) {
	step := &e.Spec.Steps[index]
	build := step.Build
	if index == 0 && len(step.Artifacts) == 0 && !build.Generated {
		return nil, nil
	}
	if err := e.solve(ctx, e.chain, e.last); err != nil {
		return nil, err
	}
	if build.Generated {
		found, err := e.files.StatFile(ctx, gateway.StatRequest{Path: path.Join(pipeline.Workspace, build.Context)})
		if err != nil || !fs.FileMode(found.Mode).IsDir() {
			return &job.Failure{
				Message: fmt.Sprintf("the build's context %s is not a folder of the workspace", build.Context),
				Fix:     "its path starts at the project's root; it comes from the source, an artifact or an earlier step",
			}, ctx.Err()
		}
	}
	// The job's inputs may leave the Dockerfile out.
	present, err := e.files.ReadFile(ctx, gateway.ReadRequest{
		Filename: path.Join(pipeline.Workspace, build.File),
		Range:    &gateway.FileRange{Length: len(build.Dockerfile) + 1},
	})
	if err == nil && !bytes.Equal(present, build.Dockerfile) {
		return &job.Failure{
			Message: fmt.Sprintf("an artifact or an earlier step has changed %s, but a build reads it from the source",
				build.File),
			Fix: "pass what varies as `args`",
		}, nil
	}
	return nil, ctx.Err()
}
