package buildkit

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
	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/exporter/containerimage/exptypes"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/cachemount"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
)

// A step is stored in the shared cache as an image of the filesystem that it left. Unlike BuildKit's own export of its
// cache, such an image is checked whole before use, suits any host, and leaves nothing in the daemon that another scope
// could be given.

// whiteoutPrefix starts the name of a file that stands for a deletion in an image's layer.
const whiteoutPrefix = ".wh."

// sharedStep is a step to upload.
type sharedStep struct {
	key    job.Key
	record cache.Step
	chain  translate.Chain
}

// describeStep names a step in a message about the shared cache.
func describeStep(spec *job.Spec, name string) string {
	return fmt.Sprintf("step %q of %s", name, spec.Name)
}

// isShareable reports whether the step may come from the shared cache, or go there. That is ruled out once this step or
// an earlier one has a secret, or may build into a cache mount. A step is shared without its cache mounts, and another
// machine may seed them with the output of any commit.
func (s *step) isShareable() bool {
	j := s.attempt.job
	if j.Shared == nil || s.attempt.hasSeenSecret(s.index) {
		return false
	}
	mayBuild := func(step job.Step) bool { return cachemount.MayBuild(j.Spec, step) }
	return len(j.Spec.Sandbox.Caches) == 0 || !slices.ContainsFunc(j.Spec.Steps[:s.index+1], mayBuild)
}

// shareLater notes for upload a step that has just passed or been reused. The job's last step is left out, as the
// job's result stands for it.
func (s *step) shareLater(record cache.Step) {
	a := s.attempt
	isFollowed := slices.ContainsFunc(a.job.Spec.Steps[s.index+1:], func(later job.Step) bool {
		return !later.Skip && later.When != job.WhenFailed
	})
	if isFollowed && s.isShareable() && a.job.Shared.Writable() {
		a.toShare = append(a.toShare, sharedStep{key: s.key, record: record, chain: a.position.chain})
	}
}

// shareSteps uploads the attempt's steps after it has ended. It goes in order and stops at the first failure, as a step
// is of no use without the steps before it.
func (a *attempt) shareSteps(ctx context.Context) {
	sharedCache := a.job.Shared
	// The shared cache may lack a reused step, which may have executed before that cache existed or while it was down.
	steps := slices.DeleteFunc(a.toShare, func(s sharedStep) bool {
		return s.record.Result.Cached && sharedCache.HasStep(ctx, s.key)
	})
	// A step may have copied from a cache mount what this run does not know to be a secret.
	if len(steps) == 0 || a.mounts.MayHoldSecret(ctx) || !sharedCache.Writable() {
		return
	}
	warn := func(s sharedStep, err error) {
		if ctx.Err() == nil {
			name := describeStep(a.job.Spec, s.record.Result.Name)
			sharedCache.Warn("%s is not uploaded: %s", name, a.job.Masked.Mask(err.Error()))
		}
	}
	inImages, err := a.layersOfImages()
	if err != nil {
		warn(steps[0], err)
		return
	}

	checked := map[digest.Digest]bool{}
	for _, s := range steps {
		if !sharedCache.Writable() {
			return
		}
		s.record.Filesystem, err = a.exportChecked(ctx, s.chain, inImages, checked)
		if err != nil {
			warn(s, err)
			return
		}
		sharedCache.PutStep(ctx, s.key, describeStep(a.job.Spec, s.record.Result.Name), s.record, inImages)
	}
}

// layersOfImages returns the layers of the images in which the job's steps run.
func (a *attempt) layersOfImages() (map[digest.Digest]bool, error) {
	var manifests []digest.Digest
	for _, step := range a.job.Spec.Steps {
		if step.Image != "" {
			manifests = append(manifests, step.Image)
		}
	}
	return images.LayerSet(a.job.Blobs, manifests)
}

// exportChecked exports a chain's filesystem, and calls checkLayer for each layer that is in neither inImages nor
// checked. It adds those layers to checked.
func (a *attempt) exportChecked(
	ctx context.Context,
	chain translate.Chain,
	inImages, checked map[digest.Digest]bool,
) (*job.Image, error) {
	image, layers, err := a.export(ctx, chain)
	if err != nil {
		return nil, err
	}
	for _, layer := range layers {
		if inImages[layer.Digest] || checked[layer.Digest] {
			continue
		}
		checked[layer.Digest] = true
		if err := a.checkLayer(ctx, chain, layer.Digest); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// export stores a chain's filesystem as an image, and also returns the image's layers.
func (a *attempt) export(ctx context.Context, chain translate.Chain) (*job.Image, []ocispec.Descriptor, error) {
	definition, err := chain.Marshal(ctx)
	if err != nil {
		return nil, nil, err
	}
	options, err := a.client.Options(stepSecrets{a})
	if err != nil {
		return nil, nil, err
	}
	layout, err := a.job.Blobs.TempDir()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = os.RemoveAll(layout) }()
	received, err := local.NewStore(layout)
	if err != nil {
		return nil, nil, err
	}

	options.Exports = []client.ExportEntry{{
		Type:        client.ExporterOCI,
		OutputStore: exportTarget{Store: received, known: a.job.Blobs.Offer()},
		Attrs:       map[string]string{"tar": "false", "compression": "zstd", "compression-level": "1"},
	}}
	response, err := a.client.Daemon.BuildKit.Solve(ctx, definition, options, nil)
	if err != nil {
		return nil, nil, err
	}
	manifest := digest.Digest(response.ExporterResponse[exptypes.ExporterImageDigestKey])
	return adoptImage(a.job.Blobs, layout, manifest)
}

// exportTarget takes the blobs that BuildKit exports. It claims to have all known blobs, so that they are not sent.
type exportTarget struct {
	content.Store
	known content.InfoProvider
}

func (t exportTarget) Info(ctx context.Context, blob digest.Digest) (content.Info, error) {
	if info, err := t.known.Info(ctx, blob); err == nil {
		return info, nil
	}
	return t.Store.Info(ctx, blob)
}

// adoptImage moves the blobs of an OCI layout into the store, and returns the image and the layers of a manifest.
func adoptImage(store *cas.Store, layout string, root digest.Digest) (*job.Image, []ocispec.Descriptor, error) {
	if err := store.Adopt(filepath.Join(layout, ocispec.ImageBlobsDir, "sha256")); err != nil {
		return nil, nil, err
	}
	manifest, size, err := images.ReadManifest(store, root)
	if err != nil {
		return nil, nil, err
	}

	image := &job.Image{Root: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: root, Size: size}}
	for _, blob := range slices.Concat(manifest.Layers, []ocispec.Descriptor{manifest.Config, image.Root}) {
		plain := ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size}
		image.Blobs = append(image.Blobs, plain)
	}
	if !store.Keep(image.Blobs...) {
		return nil, nil, errors.New("BuildKit has not sent all of it")
	}
	return image, manifest.Layers, nil
}

// checkLayer refuses a layer of a chain's filesystem if it holds a secret, or a real file whose name would mean a
// deletion there.
func (a *attempt) checkLayer(ctx context.Context, chain translate.Chain, layer digest.Digest) error {
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	go func() { _ = writer.CloseWithError(images.CopyDecompressed(writer, a.job.Blobs, layer)) }()

	scanner := a.job.NewSecretScanner()
	whiteouts, err := listWhiteouts(io.TeeReader(reader, scanner))
	if err != nil {
		return err
	}
	_ = scanner.Close()
	if scanner.Found() {
		deleteErr := a.job.Blobs.Delete(layer)
		return errors.Join(sandbox.ErrHoldsSecret, deleteErr)
	}
	if len(whiteouts) == 0 {
		return nil
	}

	return a.client.InSession(ctx, stepSecrets{a}, func(ctx context.Context, gw gateway.Client) error {
		ref, err := solve.Chain(ctx, gw, chain)
		if err != nil {
			return err
		}
		if sandbox.HoldsAny(ctx, solve.Filesystem(ref), "/", whiteouts) {
			return fmt.Errorf("an image cannot hold a file whose name starts with %q", whiteoutPrefix)
		}
		return nil
	})
}

// listWhiteouts reads a layer, and returns the paths of its entries that would mean a deletion.
func listWhiteouts(layer io.Reader) ([]string, error) {
	var whiteouts []string
	files := tar.NewReader(layer)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return whiteouts, nil
		}
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(path.Base(header.Name), whiteoutPrefix) {
			whiteouts = append(whiteouts, path.Clean(header.Name))
		}
	}
}
