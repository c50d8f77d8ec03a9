package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
)

// The store keeps blobs by digest alone, whether they came from a registry, an import, a build or a shared
// cache. A lock or a reference can put any name before a digest, and evidence repeats that name. Finding a
// manifest in the store therefore does not prove that the name is right. This file records where each manifest
// came from, and checks names against that record.

// Alias is the name under which an image was imported.
type Alias struct {
	Name string
	// Blobs holds at least the digests of the image's indexes and manifests.
	Blobs []digest.Digest
}

// originKey identifies a manifest in a repository. It leaves the tag out, because a lock keeps a digest after its
// tag has moved on.
func originKey(ref Ref, root digest.Digest) string {
	return ref.Repository() + "@" + root.String()
}

// noteServed records that the reference's repository, or a mirror of it, has a manifest.
func (s *Store) noteServed(ref Ref, root digest.Digest) error {
	if s.wasServed(ref, root) {
		return nil
	}
	return s.served.Set(originKey(ref, root), true)
}

func (s *Store) wasServed(ref Ref, root digest.Digest) bool {
	served, _ := s.served.Get(originKey(ref, root))
	return served
}

// noteReplaced records the image that was imported under a name, before another import takes the name. A lock that
// pins the earlier image then still works.
func (s *Store) noteReplaced(ref Ref) error {
	pin, err := s.blobs.Pin(ref.String())
	if err != nil {
		// Either no image has the name, or its pin is damaged and the new import will replace it.
		return nil
	}
	return s.replaced.Set(originKey(ref, pin.Root.Digest), true)
}

// checkOrigin fails unless a manifest belongs to the reference's repository, or was imported under the repository's
// name. It asks the registry only if the repository has never served the manifest to this store.
func (s *Store) checkOrigin(ctx context.Context, ref Ref, root digest.Digest) (imported bool, err error) {
	if s.wasServed(ref, root) {
		return false, nil
	}
	imported, err = s.wasImported(ref, root)
	if imported || err != nil {
		return imported, err
	}
	if last, _ := s.seen.Get(ref.String()); last != root {
		if err := s.askOrigin(ctx, ref, root); err != nil {
			return false, err
		}
	}
	return false, s.noteServed(ref, root)
}

// askOrigin asks the reference's repository whether it has a manifest, and fetches the manifest if the store lacks it.
func (s *Store) askOrigin(ctx context.Context, ref Ref, root digest.Digest) error {
	if !s.blobs.Has(root) {
		data, err := s.registries.manifest(ctx, ref, root)
		if err != nil {
			return err
		}
		_, err = s.blobs.Put("", data)
		return err
	}
	if s.registries.offline {
		return fault.WithFix(
			fmt.Errorf("image %s: this machine has %s, but no record that it is from that repository", ref, root),
			"run once without --offline, so that ingot can ask, or use `ingot image import`")
	}
	_, err := s.registries.lookUp(ctx, ref, root)
	return err
}

// wasImported reports whether a manifest is part of an image that was imported under the repository's name.
func (s *Store) wasImported(ref Ref, root digest.Digest) (bool, error) {
	// Nearly always the manifest is the root of the image with this very tag, and the other pins need not be read.
	if pin, err := s.blobs.Pin(ref.String()); err == nil && pin.Root.Digest == root {
		return true, nil
	}
	if replaced, _ := s.replaced.Get(originKey(ref, root)); replaced && s.blobs.Has(root) {
		return true, nil
	}
	aliases, err := s.aliases()
	return slices.ContainsFunc(aliases, func(alias Alias) bool {
		named, err := ParseRef(alias.Name)
		return err == nil && named.Repository() == ref.Repository() && slices.Contains(alias.Blobs, root)
	}), err
}

// aliases returns all imported images: those that the store has pins for, and those from Options.Imports.
func (s *Store) aliases() ([]Alias, error) {
	pins, err := s.blobs.Pins()
	if errors.Is(err, fs.ErrNotExist) {
		// Another command has just removed an image.
		pins, err = s.blobs.Pins()
	}
	aliases := slices.Clone(s.imports)
	for _, pin := range pins {
		alias := Alias{Name: pin.Name, Blobs: []digest.Digest{pin.Root.Digest}}
		for _, blob := range pin.Blobs {
			alias.Blobs = append(alias.Blobs, blob.Digest)
		}
		aliases = append(aliases, alias)
	}
	return aliases, err
}
