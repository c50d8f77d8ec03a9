package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/fault"
)

// ErrPlatform is in the error for an image that lacks the platform asked for.
var ErrPlatform = errors.New("is not built for")

// Options configures a Store.
type Options struct {
	Blobs *cas.Store
	// Mirrors maps a registry to the places that are asked before it.
	Mirrors map[string][]string
	// Offline forbids every network call.
	Offline bool
	// Access says whether an image may be pulled, and with the user's credentials. If it is nil, all may.
	Access func(Ref) (credentials bool, err error)
}

// Store finds images locally where it can, and else in their registries. It is
// safe for concurrent use.
type Store struct {
	blobs      *cas.Store
	registries *registries
	// seen remembers the last digest of each tag, for runs without a network.
	seen cas.Table[digest.Digest]
	// downloads holds a mutex for each blob, so that none is fetched twice.
	downloads sync.Map
}

// New returns a Store. It fails for a malformed mirror.
func New(options Options) (*Store, error) {
	registries, err := newRegistries(options)
	return &Store{blobs: options.Blobs, registries: registries, seen: cas.NewTable[digest.Digest](options.Blobs, "tag.v1")}, err
}

// Image is an image for one platform.
type Image struct {
	Ref Ref
	// Digest is that of the platform's manifest.
	Digest digest.Digest
	Config ocispec.ImageConfig
	// RawConfig is the whole configuration, as JSON.
	RawConfig []byte
	Layers    []ocispec.Descriptor
}

// Resolution is what a reference stands for at present.
type Resolution struct {
	Digest digest.Digest
	// Imported is true where the name is that of an imported image.
	Imported bool
}

// Resolve looks a reference up among the imported images, then in its mirrors,
// and then in its registry.
func (s *Store) Resolve(ctx context.Context, ref Ref) (Resolution, error) {
	if ref.digest != "" {
		return Resolution{Digest: ref.digest}, nil
	}
	if pin, err := s.blobs.Pin(ref.String()); !errors.Is(err, fs.ErrNotExist) {
		return Resolution{Digest: pin.Root.Digest, Imported: true}, err
	}
	if s.registries.offline {
		if last, ok := s.seen.Get(ref.String()); ok {
			return Resolution{Digest: last}, nil
		}
	}
	data, err := s.registries.manifest(ctx, ref, "")
	if err != nil {
		return Resolution{}, err
	}
	root, err := s.blobs.Put("", data)
	if err != nil {
		return Resolution{}, err
	}
	return Resolution{Digest: root.Digest}, s.seen.Set(ref.String(), root.Digest)
}

// IsImported reports whether a name is that of an imported image.
func (s *Store) IsImported(ref Ref) bool {
	_, err := s.blobs.Pin(ref.String())
	return err == nil
}

// document is an index or a manifest.
type document struct {
	MediaType string               `json:"mediaType"`
	Manifests []ocispec.Descriptor `json:"manifests"`
	Config    *ocispec.Descriptor  `json:"config"`
	Layers    []ocispec.Descriptor `json:"layers"`
}

func (d document) children() []ocispec.Descriptor {
	if d.Config == nil {
		return d.Manifests
	}
	return slices.Concat(d.Layers, []ocispec.Descriptor{*d.Config})
}

// maxIndexDepth is how many indexes may stand above a manifest.
const maxIndexDepth = 4

// Image returns the image for a platform from below a root digest. It fetches
// what the store lacks of its description, but none of its layers.
func (s *Store) Image(ctx context.Context, ref Ref, root digest.Digest, platform string) (*Image, error) {
	wanted, err := platforms.Parse(platform)
	if err != nil {
		return nil, err
	}
	for range maxIndexDepth + 1 {
		doc, err := s.document(ctx, ref, root)
		if err != nil {
			return nil, err
		}
		if doc.Config != nil {
			return s.describe(ctx, &Image{Ref: ref, Digest: root, Layers: doc.Layers}, *doc.Config, wanted)
		}
		if root, err = choose(ref, doc.Manifests, wanted); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("image %s has more than %d levels of index", ref, maxIndexDepth)
}

func (s *Store) document(ctx context.Context, ref Ref, d digest.Digest) (document, error) {
	var doc document
	data, err := s.blobs.Get(d)
	if err != nil {
		if data, err = s.registries.manifest(ctx, ref, d); err != nil {
			return doc, s.explainStalePin(ref, d, err)
		}
		if _, err := s.blobs.Put("", data); err != nil {
			return doc, err
		}
	}
	if err := json.Unmarshal(data, &doc); err != nil || doc.Config == nil && len(doc.Manifests) == 0 {
		return doc, fault.WithFix(fmt.Errorf("%s is not an OCI or Docker image of schema 2", ref), "check the name, or push the image again with a current tool")
	}
	return doc, nil
}

func (s *Store) explainStalePin(ref Ref, wanted digest.Digest, err error) error {
	if pin, pinErr := s.blobs.Pin(ref.String()); pinErr == nil {
		return fault.WithFix(fmt.Errorf("image %s needs %s, which is not in the imported image %s", ref, wanted, pin.Root.Digest),
			fmt.Sprintf("import the image that the lock pins, or run `ingot lock --update %s`", ref))
	}
	return err
}

// choose prefers the exact platform, and then an older variant of its architecture.
func choose(ref Ref, manifests []ocispec.Descriptor, wanted ocispec.Platform) (digest.Digest, error) {
	var offered []string
	var best *ocispec.Descriptor
	for i, manifest := range manifests {
		switch platform := manifest.Platform; {
		case platform == nil:
			if len(manifests) == 1 {
				return manifest.Digest, nil
			}
		case runsOn(*platform, wanted):
			if best == nil || platforms.Only(wanted).Less(*platform, *best.Platform) {
				best = &manifests[i]
			}
		case platform.OS == "linux":
			offered = append(offered, formatPlatform(*platform))
		}
	}
	if best == nil {
		return "", wrongPlatform(ref, wanted, offered)
	}
	return best.Digest, nil
}

func runsOn(image, wanted ocispec.Platform) bool {
	return platforms.Normalize(image).Architecture == wanted.Architecture && platforms.Only(wanted).Match(image)
}

func wrongPlatform(ref Ref, wanted ocispec.Platform, offered []string) error {
	slices.Sort(offered)
	fix := "use another image"
	if len(offered) > 0 {
		fix += ", or set `platform:` to one that it has: " + strings.Join(slices.Compact(offered), ", ")
	}
	return fault.WithFix(fmt.Errorf("image %s %w %s", ref, ErrPlatform, formatPlatform(wanted)), fix)
}

func (s *Store) describe(ctx context.Context, image *Image, config ocispec.Descriptor, wanted ocispec.Platform) (*Image, error) {
	if config.Size > maxDocument {
		return nil, fmt.Errorf("image %s has a configuration of more than %d bytes", image.Ref, maxDocument)
	}
	if err := s.download(ctx, image.Ref, config, func(int64) {}); err != nil {
		return nil, err
	}
	data, err := s.blobs.Get(config.Digest)
	if err != nil {
		return nil, err
	}
	var description ocispec.Image
	if err := json.Unmarshal(data, &description); err != nil {
		return nil, fmt.Errorf("image %s has a malformed configuration: %w", image.Ref, err)
	}
	if !runsOn(description.Platform, wanted) {
		return nil, wrongPlatform(image.Ref, wanted, []string{formatPlatform(description.Platform)})
	}
	image.Config, image.RawConfig = description.Config, data
	return image, nil
}
