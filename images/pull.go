package images

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fault/panics"
)

const (
	parallelLayers = 3
	// maxDocument bounds a manifest or configuration, which is read into memory.
	maxDocument = 16 << 20
)

// Pull downloads the layers of an image that the store lacks. It calls progress, possibly from several goroutines,
// with the bytes that have arrived.
func (s *Store) Pull(ctx context.Context, image *Image, progress func(done, total int64)) error {
	var missing []ocispec.Descriptor
	var total int64
	for _, layer := range image.Layers {
		if !s.blobs.Keep(layer) {
			missing = append(missing, layer)
			total += layer.Size
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if s.isPinned(image) {
		return fault.WithFix(fmt.Errorf("the imported image %s has lost a layer", image.Ref),
			"import it again, with `ingot image import`")
	}

	progress(0, total)
	var done atomic.Int64
	count := func(bytes int64) {
		// Callers take 0 for the start and total for the end, so the reports in between avoid both.
		progress(min(max(done.Add(bytes), 1), total-1), total)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayers)
	for _, layer := range missing {
		group.Go(panics.Guard(func() error {
			return s.download(ctx, image.Ref, layer, count)
		}))
	}
	if err := group.Wait(); err != nil {
		return err
	}
	progress(total, total)
	return nil
}

// isPinned reports whether an image was imported under its name, so that no registry need have it.
func (s *Store) isPinned(image *Image) bool {
	pin, err := s.blobs.Pin(image.Ref.String())
	if err != nil {
		return false
	}
	return slices.ContainsFunc(pin.Blobs, func(blob ocispec.Descriptor) bool { return blob.Digest == image.Digest })
}

// download fetches a blob unless the store has it. It calls count with the bytes that arrive. After an attempt that
// failed, it calls count with a negative number, to take that attempt's bytes back.
func (s *Store) download(ctx context.Context, ref Ref, blob ocispec.Descriptor, count func(int64)) error {
	s.downloads.Lock(blob.Digest.String())
	defer func() { _ = s.downloads.Unlock(blob.Digest.String()) }()
	if s.blobs.Keep(blob) {
		count(blob.Size)
		return nil
	}
	return s.registries.blob(ctx, ref, blob.Digest, func(body io.Reader) error {
		counted := &countingReader{r: body, count: count}
		err := s.storeChecked(blob, counted)
		if err != nil {
			count(-counted.total)
		}
		return err
	})
}

// storeChecked stores what r holds, and fails unless that has the digest and size of the descriptor.
func (s *Store) storeChecked(blob ocispec.Descriptor, r io.Reader) error {
	stored, err := s.blobs.Write(blob.MediaType, func(w io.Writer) error {
		_, err := io.Copy(w, io.LimitReader(r, blob.Size+1))
		return err
	})
	if err == nil && (stored.Digest != blob.Digest || stored.Size != blob.Size) {
		return fmt.Errorf("the blob %s does not match its digest", blob.Digest)
	}
	return err
}

type countingReader struct {
	r     io.Reader
	count func(int64)
	total int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.total += int64(n)
	c.count(int64(n))
	return n, err
}
