package shared

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// narrowFolder is a folder behind a slow line, which all its transfers share evenly.
type narrowFolder struct {
	folder
	transfers *atomic.Int64
}

// lineSpeed is the speed of a narrowFolder's line, in bytes a second.
const lineSpeed = 5 << 20

type narrowReader struct {
	io.ReadCloser
	transfers *atomic.Int64
}

func (r narrowReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	time.Sleep(time.Duration(int64(n)*r.transfers.Load()) * time.Second / lineSpeed)
	return n, err
}

func (r narrowReader) Close() error {
	r.transfers.Add(-1)
	return r.ReadCloser.Close()
}

func (f narrowFolder) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	content, err := f.folder.Blob(ctx, blob)
	f.transfers.Add(1)
	return narrowReader{content, f.transfers}, err
}

func (f narrowFolder) PutBlob(
	ctx context.Context, blob ocispec.Descriptor, replace bool, open func() (io.ReadCloser, error),
) error {
	return f.folder.PutBlob(ctx, blob, replace, func() (io.ReadCloser, error) {
		content, err := open()
		f.transfers.Add(1)
		return narrowReader{content, f.transfers}, err
	})
}

// openAt returns a branch's view of a storage from an empty home. A warning fails the test.
func openAt(t *testing.T, storage Storage) *Cache {
	t.Helper()
	blobs, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	c, err := Open(Options{
		Storage:   storage,
		Blobs:     blobs,
		Timeout:   100 * time.Millisecond,
		Namespace: cache.Namespace{Project: "shop", Scope: cache.Branch},
		Events: func(event job.Event) {
			if notice, ok := event.(job.Notice); ok {
				t.Error(notice.Message)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestACacheIsNotBlamedForTheTransfersOfOtherJobs(t *testing.T) {
	storage := narrowFolder{folder(t.TempDir()), new(atomic.Int64)}
	synctest.Test(t, func(t *testing.T) {
		writer := openAt(t, storage)
		reader := openAt(t, storage)
		var jobs sync.WaitGroup
		var blobs []ocispec.Descriptor
		for i := range byte(12) {
			blob, err := writer.Blobs.Put("", bytes.Repeat([]byte{i}, largeTransfer))
			if err != nil {
				t.Fatal(err)
			}
			blobs = append(blobs, blob)
			jobs.Go(func() {
				if err := writer.sendBlobs(t.Context(), "a result", []ocispec.Descriptor{blob}); err != nil {
					t.Errorf("job %d has not sent its blob: %v", i, err)
				}
			})
		}
		jobs.Wait()
		for i, blob := range blobs {
			jobs.Go(func() {
				if !reader.Fetch(t.Context(), "a result", blob) {
					t.Errorf("job %d has not got its blob", i)
				}
			})
		}
		jobs.Wait()
	})
}

func TestAnEntryInTheReleasedFormIsRead(t *testing.T) {
	storage := folder(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		writer := openAt(t, storage)
		name := nameIn(writer.Namespace, resultKind, "key")
		record, err := writer.Blobs.Put(entryType, []byte(`{"key":"key","outputs":{"version":"1"}}`))
		if err != nil {
			t.Fatal(err)
		}
		if err := writer.sendBlobs(t.Context(), "", []ocispec.Descriptor{record}); err != nil {
			t.Fatal(err)
		}
		entry, _ := json.Marshal(ocispec.Manifest{
			MediaType:    ocispec.MediaTypeImageManifest,
			ArtifactType: entryType,
			Config:       record,
			Annotations:  map[string]string{nameAnnotation: name.String()},
		})
		if err := storage.PutEntry(t.Context(), name.tag(), entry); err != nil {
			t.Fatal(err)
		}
		result := openAt(t, storage).Result(t.Context(), "key", func(*job.Result) bool { return true })
		if result == nil || result.Outputs["version"] != "1" {
			t.Errorf("got %+v", result)
		}
	})
}
