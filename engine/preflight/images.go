package preflight

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/images/dockerfile"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// TaggedImages returns the image references that a lock has to pin, each with the first place that names it. It also
// returns what is wrong with the jobs' Dockerfiles. It reads no image, and leaves out references that are deferred.
func TaggedImages(
	ctx context.Context,
	jobs []*pipeline.Job,
	tree *source.Tree,
) (map[images.Ref]pipeline.Position, pipeline.Problems) {
	tags := &tagCollector{positions: map[images.Ref]pipeline.Position{}, seen: map[string]bool{}}
	var problems pipeline.Problems
	for _, j := range jobs {
		if j.Skip != "" {
			continue
		}
		for _, image := range inspect.Images(j) {
			tags.add(image.Ref, image.Pos)
		}

		build := inspect.Build(j)
		if build == nil || build.Dockerfile.Value == "" || build.Context == "" {
			continue
		}
		file, err := inputs.ReadDockerfile(ctx, tree, build)
		if err != nil {
			problems = append(problems, dockerfileProblem(build, err))
			continue
		}
		err = tags.addBases(ctx, build, file)
		// The Dockerfile of a deferred job may only lack an argument that is not known yet.
		if err != nil && !j.Deferred {
			problems = append(problems, dockerfileProblem(build, err))
		}
	}
	return tags.positions, problems
}

func dockerfileProblem(build *pipeline.Build, err error) pipeline.Problem {
	message := err.Error()
	if !fault.IsMistake(err) {
		message = build.Dockerfile.Value + ": " + message
	}
	return pipeline.Problem{Pos: build.Dockerfile.Pos, Message: message, Fix: fault.Fix(err)}
}

// tagCollector gathers the image references that have no digest.
type tagCollector struct {
	// mu guards the maps, as the images of a Dockerfile are reported concurrently.
	mu        sync.Mutex
	positions map[images.Ref]pipeline.Position
	// seen holds the names that have been parsed. Several names can stand for one reference.
	seen map[string]bool
}

func (c *tagCollector) add(name string, pos pipeline.Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen[name] {
		return
	}
	c.seen[name] = true

	ref, err := images.ParseRef(name)
	if err == nil && ref.Digest() == "" && c.positions[ref].Line == 0 {
		c.positions[ref] = pos
	}
}

// addBases adds the images that a Dockerfile uses. In place of each real image, the parser gets a minimal
// configuration for the platform that it asks for.
func (c *tagCollector) addBases(ctx context.Context, build *pipeline.Build, file inputs.Dockerfile) error {
	noteBase := func(_ context.Context, name, platform string) (digest.Digest, []byte, error) {
		c.add(name, build.Dockerfile.Pos)
		architecture := strings.Split(platform, "/")[1]
		return "", fmt.Appendf(nil, `{"os": "linux", "architecture": %q}`, architecture), nil
	}
	_, err := dockerfile.Bases(ctx, jobspec.NewBuild(build, file, images.HostPlatform()), noteBase)
	return err
}
