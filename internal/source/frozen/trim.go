package frozen

import (
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Trim returns a copy of a base without the removed paths, which must be sorted. It is slower than removing them after
// the base is unpacked, and is for a workspace that already has files of its own at those paths.
func Trim(blobs *cas.Store, base digest.Digest, removed []string) (digest.Digest, error) {
	name := fmt.Sprintf("%s without %q", base, removed)
	return Archive(blobs, name, func(w io.Writer) error {
		original, err := blobs.Reader(base)
		if err != nil {
			return err
		}
		defer original.Close()
		return copyArchiveWithout(w, original, removed)
	})
}

func copyArchiveWithout(w io.Writer, original io.Reader, removed []string) error {
	trimmed := archive.NewWriter(w)
	err := archive.Walk(original, func(entry archive.Entry, content io.Reader) error {
		if isRemoved(entry.Path, removed) {
			return nil
		}
		if err := trimmed.Add(entry); err != nil {
			return err
		}
		if entry.Size == 0 {
			return nil
		}
		_, err := io.CopyN(trimmed, content, entry.Size)
		return err
	})
	if err != nil {
		return err
	}
	return trimmed.Close()
}

// isRemoved reports whether a path, or a folder above it, is among the sorted paths.
func isRemoved(name string, removed []string) bool {
	for name != "." {
		if _, found := slices.BinarySearch(removed, name); found {
			return true
		}
		name = path.Dir(name)
	}
	return false
}

// Archive returns the blob of the archive with the given name. It calls pack to write the archive only if the store
// lacks it, so the name must determine the content.
func Archive(blobs *cas.Store, name string, pack func(io.Writer) error) (digest.Digest, error) {
	archives := cas.NewTable[ocispec.Descriptor](blobs, "archive.v1")
	stored, found := archives.Get(name)
	if found && blobs.Keep(stored) {
		return stored.Digest, nil
	}

	blob, err := blobs.Write(archive.MediaType, pack)
	if err != nil {
		return "", err
	}
	return blob.Digest, archives.Set(name, blob)
}
