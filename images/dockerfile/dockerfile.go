// Package dockerfile finds the images that a Dockerfile uses, by running
// BuildKit's own conversion, so that ARG, stages and --from count as in a build.
package dockerfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/moby/buildkit/client/llb"
	"github.com/moby/buildkit/client/llb/sourceresolver"
	"github.com/moby/buildkit/frontend/dockerfile/dockerfile2llb"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerui"
	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/job"
)

// Resolve returns an image's manifest digest and its configuration as JSON.
type Resolve func(ctx context.Context, ref, platform string) (digest.Digest, []byte, error)

// Error is a mistake in a Dockerfile. Line is 0 if it is not known.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

// recorder notes each image that the conversion asks for.
type recorder struct {
	resolve Resolve
	mu      sync.Mutex
	bases   []job.Base
	err     error
}

func (r *recorder) ResolveImageConfig(
	ctx context.Context,
	ref string,
	options sourceresolver.Opt,
) (string, digest.Digest, []byte, error) {
	platform := platforms.DefaultSpec()
	if options.ImageOpt != nil && options.ImageOpt.Platform != nil {
		platform = *options.ImageOpt.Platform
	}
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return "", "", nil, err
	}
	// This is the form in which the frontend looks for a replacement.
	base := job.Base{
		Name:     strings.TrimSuffix(reference.FamiliarString(named), ":latest"),
		Platform: platforms.FormatAll(platforms.Normalize(platform)),
	}
	var config []byte
	base.Image, config, err = r.resolve(ctx, base.Name, base.Platform)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bases, r.err = append(r.bases, base), cmp.Or(r.err, err)
	return ref, "", config, err
}

func (r *recorder) convert(ctx context.Context, build *job.Build, platform string) (*dockerfile2llb.Result, error) {
	return dockerfile2llb.Dockerfile2LLB(ctx, build.Dockerfile, dockerfile2llb.ConvertOpt{
		Config: dockerui.Config{
			BuildArgs:      build.Args,
			Target:         build.Target,
			BuildPlatforms: []ocispec.Platform{platforms.Normalize(platforms.DefaultSpec())},
		},
		MainContext: new(llb.Local("context")), TargetPlatform: new(platforms.MustParse(platform)), MetaResolver: r,
	})
}

// MountsCache reports whether a build has a cache mount, also through a base's ONBUILD. It is true in case of doubt.
func MountsCache(ctx context.Context, build *job.Build, resolve Resolve) bool {
	if _, _, _, external := parser.DetectSyntax(build.Dockerfile); external || build.Args["BUILDKIT_SYNTAX"] != "" {
		return true
	}
	for _, platform := range build.Platforms {
		result, err := (&recorder{resolve: resolve}).convert(ctx, build, platform)
		if err != nil {
			return true
		}
		definition, err := result.State.Marshal(ctx)
		if err != nil || slices.ContainsFunc(definition.Def, func(data []byte) bool {
			var op pb.Op
			return op.UnmarshalVT(data) != nil || slices.ContainsFunc(op.GetExec().GetMounts(),
				func(m *pb.Mount) bool { return m.GetMountType() == pb.MountType_CACHE })
		}) {
			return true
		}
	}
	return false
}

// Bases returns the images that a build needs, in a fixed order. The build's
// own Bases are not read. An error is an *Error, or else one from resolve.
func Bases(ctx context.Context, build *job.Build, resolve Resolve) ([]job.Base, error) {
	r := &recorder{resolve: resolve}
	syntax, _, _, external := parser.DetectSyntax(build.Dockerfile)
	var err error
	syntax = cmp.Or(build.Args["BUILDKIT_SYNTAX"], syntax)
	if syntax != "" {
		_, _, _, err = r.ResolveImageConfig(ctx, syntax, sourceresolver.Opt{})
	}
	for _, platform := range build.Platforms {
		_, failure := r.convert(ctx, build, platform)
		// Another frontend may know more than this one. An image that is then missed fails the build.
		if !external {
			err = cmp.Or(err, failure)
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	if err == nil {
		err = checkStageNames(build.Dockerfile, r.bases)
	}
	if err != nil {
		mistake := &Error{Err: err}
		if located, ok := errors.AsType[*parser.LocationError](err); ok &&
			len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
			mistake.Line = located.Locations[0][0].Start.Line
		}
		return nil, mistake
	}
	slices.SortFunc(r.bases, func(a, b job.Base) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Platform, b.Platform))
	})
	return slices.Compact(r.bases), nil
}

// checkStageNames refuses a stage that is named like an image. Pinning the
// image would replace that whole stage.
func checkStageNames(dockerfile []byte, bases []job.Base) error {
	parsed, err := parser.Parse(bytes.NewReader(dockerfile))
	if err != nil {
		return nil // It is for another frontend.
	}
	for _, line := range parsed.AST.Children {
		if !strings.EqualFold(line.Value, "from") ||
			line.Next == nil || line.Next.Next == nil || line.Next.Next.Next == nil {
			continue
		}
		stage := strings.ToLower(line.Next.Next.Next.Value)
		if slices.ContainsFunc(bases, func(base job.Base) bool { return base.Name == stage }) {
			return parser.WithLocation(fmt.Errorf("the stage %s has the name of an image; rename it, or give the image a tag other than latest", stage), line.Location())
		}
	}
	return nil
}
