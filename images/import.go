package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Import describes files that are to become an image.
type Import struct {
	Ref Ref
	// Path is a root filesystem, an OCI layout or the output of `docker save`,
	// as a folder or as a tar file that may be compressed.
	Path string
	// Platform, Env and User configure an image made from a root filesystem.
	Platform string
	Env      []string
	User     string
}

// Imported describes an image that was imported. Such an image is never evicted.
type Imported struct {
	Name   string
	Digest digest.Digest
	Size   int64
}

// Import stores an image under a name. From then on, the name resolves to this image, and its registry is not
// asked.
func (s *Store) Import(ctx context.Context, request Import) (digest.Digest, error) {
	if request.Ref.digest != "" {
		return "", fault.Mistake(errors.New("an imported image takes a name and a tag, and its digest is computed"), "")
	}
	files, err := s.openFiles(request.Path)
	if err != nil {
		return "", importError(request, err)
	}
	defer files.close()

	in := &importer{store: s, files: files, ref: request.Ref}
	var root ocispec.Descriptor
	isLayout := files.has(ocispec.ImageLayoutFile)
	isSaved := len(savedImages(files)) > 0
	switch {
	case !isLayout && !isSaved:
		root, err = in.rootFilesystem(ctx, request)
	case request.Platform != "" || len(request.Env) > 0 || request.User != "":
		err = errors.New("it is a whole image, so --platform, --env and --user do not apply")
	case isLayout:
		root, err = in.layout(ctx)
	default:
		root, err = in.saved()
	}
	if err != nil {
		return "", importError(request, err)
	}
	if err := s.noteReplaced(request.Ref); err != nil {
		return "", err
	}
	return root.Digest, s.blobs.SetPin(cas.Pin{Name: request.Ref.String(), Root: root, Blobs: in.blobs})
}

// importError blames the user's files for a failed import, unless the disk is full or the import was cancelled.
func importError(request Import, err error) error {
	if fault.IsDiskFull(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return fault.Mistake(fmt.Errorf("cannot import %s: %w", request.Path, err), "")
}

// Imports lists the imported images, sorted by name.
func (s *Store) Imports() ([]Imported, error) {
	pins, err := s.blobs.Pins()
	imports := make([]Imported, len(pins))
	for i, pin := range pins {
		imports[i] = Imported{Name: pin.Name, Digest: pin.Root.Digest}
		for _, blob := range pin.Blobs {
			imports[i].Size += blob.Size
		}
	}
	return imports, err
}

// Remove forgets an imported image. Eviction then frees its space.
func (s *Store) Remove(ref Ref) error {
	err := s.blobs.Unpin(ref.String())
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Mistake(fmt.Errorf("no image was imported as %s", ref), "`ingot image list` shows the names")
	}
	return err
}

// importer copies one image into the store, and lists the image's blobs for its pin.
type importer struct {
	store *Store
	files fileSet
	ref   Ref
	blobs []ocispec.Descriptor
}

func (in *importer) write(mediaType string, fill func(io.Writer) error) (ocispec.Descriptor, error) {
	blob, err := in.store.blobs.Write(mediaType, fill)
	in.blobs = append(in.blobs, blob)
	return blob, err
}

func writeJSON[T any](in *importer, mediaType string, value T) (ocispec.Descriptor, error) {
	return in.write(mediaType, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

func (in *importer) manifest(config ocispec.Descriptor, layers []ocispec.Descriptor) (ocispec.Descriptor, error) {
	return writeJSON(in, ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    config,
		Layers:    layers,
	})
}

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// rootFilesystem makes an image of one layer. The layer is not compressed, so
// its digest does not depend on the version of a compressor.
func (in *importer) rootFilesystem(ctx context.Context, request Import) (ocispec.Descriptor, error) {
	platform := platforms.MustParse(HostPlatform())
	if request.Platform != "" {
		normal, err := ParsePlatform(request.Platform)
		if err != nil {
			return ocispec.Descriptor{}, err
		}
		platform = platforms.MustParse(normal)
	}
	env := request.Env
	for _, variable := range env {
		name, _, hasValue := strings.Cut(variable, "=")
		if name == "" || !hasValue {
			return ocispec.Descriptor{}, fmt.Errorf("--env %q is not NAME=VALUE", variable)
		}
	}
	if !slices.ContainsFunc(env, func(v string) bool { return strings.HasPrefix(v, "PATH=") }) {
		env = append([]string{defaultPath}, env...)
	}

	members, err := in.files.members()
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	layer, err := in.write(ocispec.MediaTypeImageLayer, func(w io.Writer) error { return writeLayer(ctx, w, members) })
	if err != nil {
		return layer, err
	}
	config, err := writeJSON(in, ocispec.MediaTypeImageConfig, ocispec.Image{
		Platform: platform,
		Config:   ocispec.ImageConfig{Env: env, User: request.User},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}},
	})
	if err != nil {
		return config, err
	}
	return in.manifest(config, []ocispec.Descriptor{layer})
}

// openFiles opens a folder or a tar file. The tar file may be compressed, and may be a pipe.
func (s *Store) openFiles(path string) (fileSet, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if info.IsDir() {
		root, err := os.OpenRoot(path)
		return folder{root}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	spool, err := s.blobs.Temp()
	if err != nil {
		return nil, err
	}
	files, err := readTar(file, spool)
	if err != nil {
		_ = spool.Close()
	}
	return files, err
}
