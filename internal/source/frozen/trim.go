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

// Trim returns a base without the paths to be removed from it, which are
// sorted. It is the slow way, for a workspace that has its own files there.
func Trim(blobs *cas.Store, base digest.Digest, removed []string) (digest.Digest, error) {
	return Archive(blobs, fmt.Sprintf("%s without %q", base, removed), func(w io.Writer) error {
		in, err := blobs.Reader(base)
		if err != nil {
			return err
		}
		defer in.Close()
		out := archive.NewWriter(w)
		err = archive.Walk(in, func(entry archive.Entry, content io.Reader) error {
			for name := entry.Path; name != "."; name = path.Dir(name) {
				if _, gone := slices.BinarySearch(removed, name); gone {
					return nil
				}
			}
			err := out.Add(entry)
			if err == nil && entry.Size > 0 {
				_, err = io.CopyN(out, content, entry.Size)
			}
			return err
		})
		if err != nil {
			return err
		}
		return out.Close()
	})
}

// Archive returns the blob that pack writes, which is the same for the same name.
func Archive(blobs *cas.Store, name string, pack func(io.Writer) error) (digest.Digest, error) {
	known := cas.NewTable[ocispec.Descriptor](blobs, "archive.v1")
	if blob, found := known.Get(name); found && blobs.Keep(blob) {
		return blob.Digest, nil
	}
	blob, err := blobs.Write(archive.MediaType, pack)
	if err != nil {
		return "", err
	}
	return blob.Digest, known.Set(name, blob)
}
