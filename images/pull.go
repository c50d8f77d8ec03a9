package images

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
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

// Pull downloads the layers that the store lacks. It tells progress how many
// of their bytes have arrived, possibly from several goroutines.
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
	if pin, err := s.blobs.Pin(image.Ref.String()); err == nil &&
		slices.ContainsFunc(pin.Blobs, func(blob ocispec.Descriptor) bool { return blob.Digest == image.Digest }) {
		return fault.WithFix(fmt.Errorf("the imported image %s has lost a layer", image.Ref),
			"import it again, with `ingot image import`")
	}
	progress(0, total)
	var done atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelLayers)
	for _, layer := range missing {
		group.Go(panics.Guard(func() error {
			// Nothing and the total are each reported once: at the start, and at the end.
			return s.download(ctx, image.Ref, layer,
				func(n int64) { progress(min(max(done.Add(n), 1), total-1), total) })
		}))
	}
	err := group.Wait()
	if err == nil {
		progress(total, total)
	}
	return err
}

// download stores a blob unless it is there. It takes back, as a negative
// count, the bytes of an attempt that failed.
func (s *Store) download(ctx context.Context, ref Ref, blob ocispec.Descriptor, count func(int64)) error {
	lock, _ := s.downloads.LoadOrStore(blob.Digest, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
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

// storeChecked stores a blob, provided that it is the one described.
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
