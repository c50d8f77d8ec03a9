package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

const parallelBlobs = 4

// Open sends a request to a route that is no procedure, and returns the body of a good answer.
func (c *Client) Open(
	ctx context.Context,
	r *Route,
	d digest.Digest,
	query url.Values,
	body io.Reader,
) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, r.Verb,
		c.Server()+strings.Replace(r.Path, "{digest}", d.String(), 1)+"?"+query.Encode(), body)
	if err != nil {
		return nil, err
	}
	response, err := c.Do(request)
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	} else if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var said struct {
		Code    connect.Code
		Message string
	}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&said) != nil || said.Code == 0 {
		return nil, connect.NewError(connect.CodeUnavailable, errors.New(response.Status))
	}
	failure := connect.NewWireError(said.Code, errors.New(said.Message))
	failure.Meta().Set("Retry-After", response.Header.Get("Retry-After"))
	failure.Meta().Set(causeHeader, response.Header.Get(causeHeader))
	return nil, failure
}

// Ping fails unless the server is healthy.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Wait)
	defer cancel()
	answer, err := c.Open(ctx, Health, "", nil, nil)
	if err != nil {
		return err
	}
	return answer.Close()
}

// Mirror moves a project's blobs between a store and the server.
type Mirror struct {
	*Client
	Project string
	Store   *cas.Store
	// Patience is how long the server may be away.
	Patience time.Duration
}

func each(ctx context.Context, digests []digest.Digest, do func(context.Context, digest.Digest) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBlobs)
	for _, d := range slices.Compact(slices.Sorted(slices.Values(digests))) {
		group.Go(func() error { return do(ctx, d) })
	}
	return group.Wait()
}

// DigestsOf names some blobs.
func DigestsOf(blobs ...ocispec.Descriptor) (digests []digest.Digest) {
	for _, blob := range blobs {
		digests = append(digests, blob.Digest)
	}
	return digests
}

// Fetch brings those blobs into the store that it lacks.
func (m Mirror) Fetch(ctx context.Context, digests ...digest.Digest) error {
	return each(ctx, digests, func(ctx context.Context, d digest.Digest) error {
		if err := d.Validate(); err != nil || m.Store.Has(d) {
			return err
		}
		return Retry(ctx, m.Patience, func() error {
			body, err := m.Open(ctx, GetBlob, d, url.Values{"project": {m.Project}}, nil)
			if err != nil {
				return err
			}
			defer body.Close()
			_, err = m.Store.Receive(d, passing{body})
			return err
		})
	})
}

// passing marks a broken download as worth another try, unlike a full disk.
type passing struct{ io.Reader }

func (p passing) Read(data []byte) (int, error) {
	n, err := p.Reader.Read(data)
	if err != nil && !errors.Is(err, io.EOF) {
		err = connect.NewError(connect.CodeUnavailable, err)
	}
	return n, err
}

// Send uploads those blobs that the server lacks. It tells announce their size first, unless there are none.
func (m Mirror) Send(ctx context.Context, announce func(size int64), digests ...digest.Digest) error {
	if len(digests) == 0 {
		return nil
	}
	missing, err := MissingBlobs.Insist(ctx, m.Client, m.Patience, Digests{ProjectRef{m.Project}, digests})
	if err != nil || len(missing.Digests) == 0 {
		return err
	}
	// The server must not pick what else to read from this store.
	wanted := slices.DeleteFunc(missing.Digests, func(d digest.Digest) bool { return !slices.Contains(digests, d) })
	var total int64
	for _, d := range wanted {
		file, size, err := m.Store.File(d)
		if err != nil {
			return err
		}
		total += size
		_ = file.Close()
	}
	announce(total)
	return each(ctx, wanted, func(ctx context.Context, d digest.Digest) error {
		return Retry(ctx, m.Patience, func() error {
			content, err := m.Store.Reader(d)
			if err != nil {
				return err
			}
			return m.Put(ctx, m.Project, d, content)
		})
	})
}

// Put uploads one blob, and closes it.
func (c *Client) Put(ctx context.Context, project string, d digest.Digest, content io.ReadCloser) error {
	answer, err := c.Open(ctx, PutBlob, d, url.Values{"project": {project}}, content)
	if errors.Is(err, cas.ErrDamaged) {
		return errors.Unwrap(err)
	} else if err != nil {
		return err
	}
	return answer.Close()
}
