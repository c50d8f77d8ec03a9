package distribution

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ErrMismatch is the error for a blob that is not the one asked for.
var ErrMismatch = errors.New("its content does not match its digest")

// resumePause is the wait after an attempt at a download that brought no bytes.
const resumePause = 500 * time.Millisecond

// OpenBlob starts a download. If the download breaks or stalls, it resumes where it was, for as long as each
// attempt brings some bytes. If the content is wrong, the last Read fails with ErrMismatch.
func (c *Client) OpenBlob(ctx context.Context, repository name.Repository, d digest.Digest) (io.ReadCloser, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	session, err := c.session(ctx, repository, transport.PullScope)
	if err != nil {
		return nil, err
	}
	started := &download{
		ctx:      ctx,
		session:  session,
		url:      urlOf(repository, "blobs", d.String()),
		verifier: d.Verifier(),
	}
	if err := started.connect(); err != nil {
		return nil, err
	}
	return started, nil
}

// download reads one blob, through as many requests as that takes.
type download struct {
	ctx      context.Context
	session  *http.Client
	url      string
	verifier digest.Verifier
	// body is the body of the latest answer.
	body io.ReadCloser
	// offset is the number of bytes that Read has returned.
	offset int64
	// failures counts the attempts that have failed since the last byte came.
	failures int
}

func (d *download) Read(p []byte) (int, error) {
	for {
		n, err := d.body.Read(p)
		if n > 0 {
			_, _ = d.verifier.Write(p[:n])
			d.offset += int64(n)
			d.failures = 0
			// An error that came with these bytes is not lost: the body returns it again at the next Read.
			return n, nil
		}
		switch {
		case err == nil:
			return 0, nil
		case d.verifier.Verified():
			return 0, io.EOF
		case errors.Is(err, io.EOF):
			return 0, ErrMismatch
		case !d.mayRetry():
			return 0, err
		}
		_ = d.body.Close()
		if err := d.connect(); err != nil {
			return 0, err
		}
	}
}

func (d *download) Close() error { return d.body.Close() }

// mayRetry counts a failure, and reports whether to try again. It pauses unless the failure is the first in a row.
func (d *download) mayRetry() bool {
	d.failures++
	if d.failures >= attempts {
		return false
	}
	select {
	case <-time.After(time.Duration(d.failures-1) * resumePause):
	case <-d.ctx.Done():
	}
	return d.ctx.Err() == nil
}

// connect requests the rest of the blob, from the offset on, and makes the answer the download's body.
func (d *download) connect() error {
	for {
		body, err := d.request()
		if err == nil {
			d.body = body
			return nil
		}
		if Status(err) != 0 || errors.Is(err, errRedirect) || !d.mayRetry() {
			return err
		}
	}
}

// request asks for the rest of the blob once. It always starts at the registry, because the address that a registry
// redirects to soon expires.
func (d *download) request() (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(d.ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return nil, err
	}
	if d.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", d.offset))
	}
	response, err := d.session.Do(request)
	if err != nil {
		return nil, err
	}
	err = transport.CheckError(response, http.StatusOK, http.StatusPartialContent)
	if err == nil && response.StatusCode == http.StatusOK {
		// A registry may ignore the range, and send the whole blob.
		_, err = io.CopyN(io.Discard, response.Body, d.offset)
	}
	if err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response.Body, nil
}

// Opener returns the content of a blob from its start, each time that it is called.
type Opener func() (io.ReadCloser, error)

// PutBlob uploads a blob, unless the repository has it.
func (c *Client) PutBlob(ctx context.Context, repository name.Repository, blob ocispec.Descriptor, open Opener) error {
	layer, err := partial.CompressedToLayer(upload{blob: blob, open: open})
	if err != nil {
		return err
	}
	return c.pusher.Upload(ctx, repository, layer)
}

// upload offers a blob to go-containerregistry.
type upload struct {
	blob ocispec.Descriptor
	open Opener
}

func (u upload) Digest() (v1.Hash, error)            { return v1.NewHash(u.blob.Digest.String()) }
func (u upload) Size() (int64, error)                { return u.blob.Size, nil }
func (u upload) MediaType() (types.MediaType, error) { return types.MediaType(u.blob.MediaType), nil }
func (u upload) Compressed() (io.ReadCloser, error)  { return u.open() }

// PutBytes is PutBlob for a blob in memory.
func (c *Client) PutBytes(ctx context.Context, repository name.Repository, data []byte) error {
	blob := ocispec.Descriptor{Digest: digest.FromBytes(data), Size: int64(len(data))}
	return c.PutBlob(ctx, repository, blob, func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	})
}
