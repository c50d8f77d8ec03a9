// Package dockerfile finds the images that a Dockerfile uses. It runs BuildKit's own conversion to LLB, so that
// ARG, stages and --from count exactly as in a build.
//
// This package is not stable: only pipeline and job keep their exported names.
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

// recorder resolves images for BuildKit's conversion, and lists each image that the conversion asks for.
type recorder struct {
	resolve Resolve

	mu    sync.Mutex
	bases []job.Base
	// err is the first error of resolve, as it was before the conversion wrapped it.
	err error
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
	// A build replaces each image with a pinned one, and the frontend looks for the replacement under this name.
	base := job.Base{
		Name:     strings.TrimSuffix(reference.FamiliarString(named), ":latest"),
		Platform: platforms.FormatAll(platforms.Normalize(platform)),
	}
	var config []byte
	base.Image, config, err = r.resolve(ctx, base.Name, base.Platform)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bases = append(r.bases, base)
	if r.err == nil {
		r.err = err
	}
	return ref, "", config, err
}

func (r *recorder) convert(ctx context.Context, build *job.Build, platform string) (*dockerfile2llb.Result, error) {
	return dockerfile2llb.Dockerfile2LLB(ctx, build.Dockerfile, dockerfile2llb.ConvertOpt{
		Config: dockerui.Config{
			BuildArgs:      build.Args,
			Target:         build.Target,
			BuildPlatforms: []ocispec.Platform{platforms.Normalize(platforms.DefaultSpec())},
		},
		MainContext:    new(llb.Local("context")),
		TargetPlatform: new(platforms.MustParse(platform)),
		MetaResolver:   r,
	})
}

// MountsCache reports whether a build has a cache mount, which may also come from a base image's ONBUILD.
// It returns true if it cannot tell.
func MountsCache(ctx context.Context, build *job.Build, resolve Resolve) bool {
	_, _, _, hasOtherFrontend := parser.DetectSyntax(build.Dockerfile)
	if hasOtherFrontend || build.Args["BUILDKIT_SYNTAX"] != "" {
		return true
	}
	r := &recorder{resolve: resolve}
	for _, platform := range build.Platforms {
		result, err := r.convert(ctx, build, platform)
		if err != nil {
			return true
		}
		definition, err := result.State.Marshal(ctx)
		if err != nil || slices.ContainsFunc(definition.Def, opMountsCache) {
			return true
		}
	}
	return false
}

// opMountsCache reports whether an encoded LLB operation has a cache mount. It returns true if it cannot tell.
func opMountsCache(encoded []byte) bool {
	var op pb.Op
	if err := op.UnmarshalVT(encoded); err != nil {
		return true
	}
	return slices.ContainsFunc(op.GetExec().GetMounts(), func(mount *pb.Mount) bool {
		return mount.GetMountType() == pb.MountType_CACHE
	})
}

// Bases returns the images that a build needs, in a fixed order. It ignores build.Bases, which its caller fills
// with the result. An error is either an *Error or an error that resolve returned.
func Bases(ctx context.Context, build *job.Build, resolve Resolve) ([]job.Base, error) {
	r := &recorder{resolve: resolve}
	err := r.record(ctx, build)
	if r.err != nil {
		return nil, r.err
	}
	if err != nil {
		return nil, located(err)
	}
	if err := checkStageNames(build.Dockerfile, r.bases); err != nil {
		return nil, located(err)
	}
	slices.SortFunc(r.bases, func(a, b job.Base) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Platform, b.Platform))
	})
	return slices.Compact(r.bases), nil
}

// record converts a build for each of its platforms, and returns the first mistake in its Dockerfile.
func (r *recorder) record(ctx context.Context, build *job.Build) error {
	var first error
	frontend, _, _, hasOtherFrontend := parser.DetectSyntax(build.Dockerfile)
	frontend = cmp.Or(build.Args["BUILDKIT_SYNTAX"], frontend)
	if frontend != "" {
		_, _, _, first = r.ResolveImageConfig(ctx, frontend, sourceresolver.Opt{})
	}
	for _, platform := range build.Platforms {
		_, err := r.convert(ctx, build, platform)
		// Another frontend may understand instructions that this one refuses. If an image is missed because of
		// that, the build fails later, as it may not reach any registry.
		if first == nil && !hasOtherFrontend {
			first = err
		}
	}
	return first
}

// located returns a mistake with the line that BuildKit's parser gives for it, if any.
func located(err error) *Error {
	mistake := &Error{Err: err}
	where, isLocated := errors.AsType[*parser.LocationError](err)
	if isLocated && len(where.Locations) > 0 && len(where.Locations[0]) > 0 {
		mistake.Line = where.Locations[0][0].Start.Line
	}
	return mistake
}

// checkStageNames refuses a stage that has the name of one of the build's images. Pinning the image would replace
// that whole stage.
func checkStageNames(dockerfile []byte, bases []job.Base) error {
	parsed, err := parser.Parse(bytes.NewReader(dockerfile))
	if err != nil {
		// The file is for another frontend, or the conversion would have failed already.
		return nil
	}
	for _, instruction := range parsed.AST.Children {
		stage, isNamed := stageName(instruction)
		if isNamed && slices.ContainsFunc(bases, func(base job.Base) bool { return base.Name == stage }) {
			err := fmt.Errorf(
				"the stage %s has the name of an image; rename it, or give the image a tag other than latest", stage)
			return parser.WithLocation(err, instruction.Location())
		}
	}
	return nil
}

// stageName returns NAME, in lower case, for an instruction of the form FROM IMAGE AS NAME.
func stageName(instruction *parser.Node) (name string, isNamed bool) {
	var words []string
	for word := instruction.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	if !strings.EqualFold(instruction.Value, "from") || len(words) < 3 {
		return "", false
	}
	return strings.ToLower(words[2]), true
}
