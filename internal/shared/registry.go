package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	ociname "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/images"
)

// registry is one repository, reached with the user's Docker credentials.
type registry struct {
	repository ociname.Repository
	puller     *remote.Puller
	pusher     *remote.Pusher
}

func openRegistry(address string) (r registry, err error) {
	scheme, rest, _ := strings.Cut(address, "://")
	naming := []ociname.Option{ociname.StrictValidation}
	if scheme == "oci+http" {
		naming = append(naming, ociname.Insecure)
	} else if scheme != "oci" {
		return r, errors.ErrUnsupported
	}
	if r.repository, err = ociname.NewRepository(strings.TrimSuffix(rest, "/"), naming...); err != nil {
		return r, err
	}
	if r.puller, err = remote.NewPuller(images.RegistryOptions...); err == nil {
		r.pusher, err = remote.NewPusher(images.RegistryOptions...)
	}
	return r, err
}

// plain leaves out the request's address, which may hold a token.
func (r registry) plain(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	answer, ok := errors.AsType[*transport.Error](err)
	switch {
	case !ok:
		return err
	case answer.StatusCode == http.StatusNotFound:
		return fs.ErrNotExist
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		return fmt.Errorf("access is denied; see `docker login %s`", r.repository.RegistryStr())
	}
	return fmt.Errorf("it answers %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
}

func (r registry) Entry(ctx context.Context, tag string) ([]byte, error) {
	found, err := r.puller.Get(ctx, r.repository.Tag(tag))
	if err != nil {
		return nil, r.plain(err)
	}
	return found.Manifest, nil
}

func (r registry) PutEntry(ctx context.Context, tag string, data []byte) error {
	return r.plain(r.pusher.Put(ctx, r.repository.Tag(tag), images.Manifest(data)))
}

func (r registry) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.repository.Digest(blob.Digest.String()))
	if err != nil {
		return nil, r.plain(err)
	}
	content, err := layer.Compressed()
	return content, r.plain(err)
}

type upload struct {
	blob ocispec.Descriptor
	open func() (io.ReadCloser, error)
}

func (u upload) Digest() (v1.Hash, error)            { return v1.NewHash(u.blob.Digest.String()) }
func (u upload) Size() (int64, error)                { return u.blob.Size, nil }
func (u upload) MediaType() (types.MediaType, error) { return blobType, nil }
func (u upload) Compressed() (io.ReadCloser, error)  { return u.open() }

// PutBlob replaces nothing, as a registry checks what it is given.
func (r registry) PutBlob(ctx context.Context, blob ocispec.Descriptor, _ bool, open func() (io.ReadCloser, error)) error {
	layer, _ := partial.CompressedToLayer(upload{blob, open})
	return r.plain(r.pusher.Upload(ctx, r.repository, layer))
}

func (r registry) tags(ctx context.Context) ([]string, error) {
	tags, err := r.puller.List(ctx, r.repository)
	return tags, r.plain(err)
}

func (r registry) removeEntry(ctx context.Context, _ string, data []byte) error {
	err := r.pusher.Delete(ctx, r.repository.Digest(digest.FromBytes(data).String()))
	if answer, ok := errors.AsType[*transport.Error](err); ok && answer.StatusCode == http.StatusMethodNotAllowed {
		return fault.WithFix(errors.New("the registry does not allow deleting"), "allow it, as with storage.delete.enabled in Docker's registry, or use the registry's own retention rules")
	}
	return r.plain(err)
}

// sweep is the registry's own garbage collection.
func (registry) sweep(blobSet, map[digest.Digest]time.Time, time.Duration) error { return nil }
