package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Storage holds entries and blobs. What is absent is fs.ErrNotExist. Nothing that it returns is checked.
type Storage interface {
	Entry(ctx context.Context, tag string) ([]byte, error)
	PutEntry(ctx context.Context, tag string, data []byte) error
	Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error)
	// PutBlob reads the blob only if it is absent, or is to be replaced.
	PutBlob(ctx context.Context, blob ocispec.Descriptor, replace bool, open func() (io.ReadCloser, error)) error
}

// backend is a folder or a registry.
type backend interface {
	Storage
	tags(ctx context.Context) ([]string, error)
	removeEntry(ctx context.Context, tag string, data []byte) error
	// sweep removes blobs that no entry names, where that is a client's job. dropped says when each was last named.
	sweep(kept blobSet, dropped map[digest.Digest]time.Time, young time.Duration) error
}

// Folder returns the folder that an address names, or "" for a registry.
func Folder(address string) string {
	path := strings.TrimPrefix(address, "file://")
	if strings.Contains(path, "://") || path == "" {
		return ""
	}
	path, _ = filepath.Abs(path)
	return path
}

// registryLike matches a registry's address that lacks its scheme.
var registryLike = regexp.MustCompile(`^(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+:\d+)/`)

func openBackend(address string, patience time.Duration) (backend, error) {
	if registryLike.MatchString(address) {
		return nil, fault.Mistake(fmt.Errorf("the shared cache %s may be a registry or a folder", address),
			"put oci:// or ./ before it")
	} else if dir := Folder(address); dir != "" {
		return folder(dir), nil
	}
	r, err := openRegistry(address, patience)
	if err != nil {
		// It is not quoted, as it may hold a password.
		return nil, fault.Mistake(errors.New("the shared cache's address is malformed"),
			"write a folder, or oci://HOST/REPOSITORY in lower case; credentials belong in `docker login`")
	}
	return r, nil
}

// slowest is the least speed of a transfer, in bytes a second.
const slowest = 1 << 20

// bounded gives up on a call that is silent or slow, even on one that cannot be
// cancelled, as a read from a dead NFS server. The call reports progress through alive.
func bounded[T any](
	ctx context.Context,
	patience time.Duration,
	size int64,
	call func(ctx context.Context, alive func()) (T, error),
) (value T, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("no answer for %s", patience)) })
	defer silence.Stop()
	defer time.AfterFunc(3*patience+time.Duration(size/slowest)*time.Second,
		func() { cancel(errors.New("it moves less than 1 MiB a second")) }).Stop()
	type outcome struct {
		value T
		err   error
	}
	ended := make(chan outcome, 1)
	go func() {
		value, err := call(ctx, func() { silence.Reset(patience) })
		ended <- outcome{value, err}
	}()
	select {
	case o := <-ended:
		if o.err == nil || ctx.Err() == nil {
			return o.value, o.err
		}
	case <-ctx.Done():
	}
	return value, context.Cause(ctx)
}

// metered tells of each read, and stops once the context has ended.
type metered struct {
	io.ReadCloser
	ctx  context.Context
	tell func(n int)
}

func (m metered) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.ReadCloser.Read(p)
	m.tell(n)
	return n, err
}
