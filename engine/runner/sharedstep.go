package runner

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/plugins/content/local"
	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/exporter/containerimage/exptypes"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// A step travels as an image of the filesystem that it left. Unlike BuildKit's
// own cache import, that is checked whole before use, suits any host, and
// leaves nothing in the daemon that another scope could be given.

// exposed is true from a job's first step with a secret on.
func (e *execution) exposed(index int) bool {
	return e.Spec.Sandbox.SSH || len(secretNames(e.Spec.Steps[:index+1]...)) > 0
}

// shareable is also false from a job's first step that builds into its caches on. A step travels
// without those, and the snapshot that fills them on another machine may be of any commit.
func (e *execution) shareable(index int) bool {
	if e.Shared == nil || e.exposed(index) {
		return false
	}
	return len(e.Spec.Sandbox.Caches) == 0 || !slices.ContainsFunc(e.Spec.Steps[:index+1], callsBuilder)
}

// importStep takes a step from the shared cache, if that has it.
func (e *execution) importStep(ctx context.Context, index int, key job.Key) (reused bool, err error) {
	step := &e.Spec.Steps[index]
	if !e.shareable(index) || e.Cache.IsStepForgotten(e.Host, key) {
		return false, nil
	}
	record := e.Shared.Step(ctx, key, fmt.Sprintf("step %q of %s", step.Name, e.Spec.Name),
		func(record *cache.Step) bool {
			return record.IsReusableFor(step)
		})
	if record == nil {
		return false, ctx.Err()
	}
	record.Result.Name = step.Name
	record.Result.Cached = true
	reused, err = e.reuse(ctx, index, *record)
	if reused && err == nil {
		err = e.Cache.SaveStep(e.Host, key, *record)
	}
	return reused, err
}

// offerStep notes a step that has just passed, or been reused. The job's result stands for its last one.
func (e *execution) offerStep(index int, key job.Key, record cache.Step) {
	follows := slices.ContainsFunc(e.Spec.Steps[index+1:],
		func(s job.Step) bool { return !s.Skip && s.When != job.WhenFailed })
	if follows && e.shareable(index) && e.Shared.Writable() {
		e.offers = append(e.offers, offer{key, record, e.chain})
	}
}

type offer struct {
	key    job.Key
	record cache.Step
	chain  translate.Chain
}

// shareSteps goes in order, as a step is of no use without those before it.
func (e *execution) shareSteps(ctx context.Context) {
	// A reused one may be from before there was this shared cache, or from when it was down.
	e.offers = slices.DeleteFunc(e.offers,
		func(o offer) bool { return o.record.Result.Cached && e.Shared.HasStep(ctx, o.key) })
	// A step may have copied from a cache what this run does not know to be a secret.
	if len(e.offers) == 0 || slices.ContainsFunc(e.Spec.Sandbox.Caches,
		func(c job.Cache) bool { return e.tend(ctx, e.cacheIDs[c.Name], refuseExposed) != nil }) {
		return
	}
	var bases []job.Base
	for _, step := range e.Spec.Steps {
		if step.Image != "" {
			bases = append(bases, job.Base{Image: step.Image})
		}
	}
	inImages, err := e.layersOf(bases)
	checked := map[digest.Digest]bool{}
	for _, o := range e.offers {
		what := fmt.Sprintf("step %q of %s", o.record.Result.Name, e.Spec.Name)
		if !e.Shared.Writable() {
			return
		}
		if err == nil {
			o.record.Filesystem, err = e.exportFilesystem(ctx, o.chain)
		}
		for i := 0; err == nil && i < len(o.record.Filesystem.Blobs)-2; i++ {
			if layer := o.record.Filesystem.Blobs[i].Digest; !inImages[layer] && !checked[layer] {
				checked[layer] = true
				err = e.checkLayer(ctx, o.chain, layer)
			}
		}
		if err != nil {
			if ctx.Err() == nil {
				e.Shared.Warn("%s is not uploaded: %s", what, e.masked.Mask(err.Error()))
			}
			return
		}
		e.Shared.PutStep(ctx, o.key, what, o.record, inImages)
	}
}

// inbox takes the blobs that BuildKit exports, and is spared those that the store has.
type inbox struct {
	content.Store
	known content.InfoProvider
}

func (i inbox) Info(ctx context.Context, d digest.Digest) (content.Info, error) {
	if info, err := i.known.Info(ctx, d); err == nil {
		return info, nil
	}
	return i.Store.Info(ctx, d)
}

// exportFilesystem returns an image whose blobs are its layers, its configuration and its manifest.
func (e *execution) exportFilesystem(ctx context.Context, chain translate.Chain) (*job.Image, error) {
	definition, err := chain.Marshal(ctx)
	if err != nil {
		return nil, err
	}
	options, err := e.solveOptions(stepSecrets{e})
	if err != nil {
		return nil, err
	}
	dir, err := e.Blobs.TempDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	received, err := local.NewStore(dir)
	if err != nil {
		return nil, err
	}
	options.Exports = []buildkit.ExportEntry{{
		Type: buildkit.ExporterOCI, OutputStore: inbox{received, e.Blobs.Offer()},
		Attrs: map[string]string{"tar": "false", "compression": "zstd", "compression-level": "1"},
	}}
	response, err := e.Daemon.BuildKit.Solve(ctx, definition, options, nil)
	if err != nil {
		return nil, err
	}
	return e.adoptImage(dir, digest.Digest(response.ExporterResponse[exptypes.ExporterImageDigestKey]))
}

// adoptImage moves the blobs of an OCI layout into the store, and lists those below a manifest.
func (e *execution) adoptImage(layout string, root digest.Digest) (*job.Image, error) {
	if err := e.Blobs.Adopt(filepath.Join(layout, ocispec.ImageBlobsDir, "sha256")); err != nil {
		return nil, err
	}
	manifest, size, err := images.ReadManifest(e.Blobs, root)
	image := &job.Image{Root: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: root, Size: size}}
	for _, blob := range slices.Concat(manifest.Layers, []ocispec.Descriptor{manifest.Config, image.Root}) {
		image.Blobs = append(image.Blobs, ocispec.Descriptor{
			MediaType: blob.MediaType,
			Digest:    blob.Digest,
			Size:      blob.Size,
		})
	}
	if err == nil && !e.Blobs.Keep(image.Blobs...) {
		err = errors.New("BuildKit has not sent all of it")
	}
	return image, err
}

var errHoldsSecret = errors.New("it holds the value of a secret")

// anySecret finds the secrets of all jobs, which a cache mount may have passed on.
func (r *Runner) anySecret() *secret.Writer {
	return secret.Sought(r.knownSecrets()).Writer(io.Discard)
}

// checkLayer refuses a layer with a secret, or with a file whose name would mean a deletion there.
func (e *execution) checkLayer(ctx context.Context, chain translate.Chain, layer digest.Digest) error {
	stream, streamEnd := io.Pipe()
	defer func() { _ = stream.Close() }()
	go func() { _ = streamEnd.CloseWithError(e.copyUnpacked(streamEnd, layer)) }()
	scanner := e.anySecret()
	var deletions []string
	for files := tar.NewReader(io.TeeReader(stream, scanner)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if strings.HasPrefix(path.Base(header.Name), ".wh.") {
			deletions = append(deletions, path.Clean(header.Name))
		}
	}
	_ = scanner.Close()
	if scanner.Found() {
		return errors.Join(errHoldsSecret, e.Blobs.Delete(layer))
	} else if len(deletions) == 0 {
		return nil
	}
	return e.inSession(ctx, func(ctx context.Context, client gateway.Client) error {
		files, err := solveChain(ctx, client, chain)
		if err == nil && holdsAny(ctx, files, "/", deletions) {
			err = errors.New(`an image cannot hold a file whose name starts with ".wh."`)
		}
		return err
	})
}
