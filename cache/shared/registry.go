package shared

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	ociname "github.com/google/go-containerregistry/pkg/name"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/images/distribution"
	"github.com/ingot-ci/ingot/internal/fault"
)

// errDenied is in the error for a request that a registry does not allow. Quay and
// Docker Hub also give that answer for a repository to which nothing has been pushed yet.
var errDenied = errors.New("access is denied")

// registry is one repository, reached with the user's Docker credentials.
type registry struct {
	repository ociname.Repository
	client     *distribution.Client
}

func openRegistry(address string, patience time.Duration) (r registry, err error) {
	scheme, rest, _ := strings.Cut(address, "://")
	naming := []ociname.Option{ociname.StrictValidation}
	if scheme == "oci+http" {
		naming = append(naming, ociname.Insecure)
	} else if scheme != "oci" {
		return r, errors.ErrUnsupported
	}
	r.client = distribution.New(patience)
	r.repository, err = ociname.NewRepository(strings.TrimSuffix(rest, "/"), naming...)
	return r, err
}

// plain words an error for a user, and leaves out the request's address, which may hold a token.
func (r registry) plain(err error) error {
	status := distribution.Status(err)
	remark := distribution.Remark(err)
	switch {
	case status == 0:
		return distribution.Cause(err)
	case errors.Is(err, distribution.ErrImmutable):
		return fmt.Errorf("%w%s", distribution.ErrImmutable, remark)
	case status == http.StatusNotFound:
		return fmt.Errorf("%w%s", fs.ErrNotExist, remark)
	case distribution.IsDenied(err):
		return fmt.Errorf("%w%s; check that the repository exists, and see `docker login %s`",
			errDenied, remark, r.repository.RegistryStr())
	}
	return fmt.Errorf("it answers %d %s%s", status, http.StatusText(status), remark)
}

func (r registry) Entry(ctx context.Context, tag string) ([]byte, error) {
	data, err := r.client.Manifest(ctx, r.repository.Tag(tag))
	return data, r.plain(err)
}

func (r registry) PutEntry(ctx context.Context, tag string, data []byte) error {
	return r.plain(r.client.PutManifest(ctx, r.repository.Tag(tag), ocispec.MediaTypeImageManifest, data))
}

func (r registry) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	content, err := r.client.OpenBlob(ctx, r.repository, blob.Digest)
	return content, r.plain(err)
}

// PutBlob replaces nothing, as a registry checks what it is given.
func (r registry) PutBlob(
	ctx context.Context,
	blob ocispec.Descriptor,
	_ bool,
	open func() (io.ReadCloser, error),
) error {
	return r.plain(r.client.PutBlob(ctx, r.repository, blob, open))
}

func (r registry) tags(ctx context.Context) ([]string, error) {
	tags, err := r.client.Tags(ctx, r.repository)
	return tags, r.plain(err)
}

func (r registry) removeEntry(ctx context.Context, tag string, data []byte) error {
	err := r.client.DeleteManifest(ctx, r.repository.Tag(tag), digest.FromBytes(data))
	if distribution.Status(err) == http.StatusMethodNotAllowed {
		return fault.WithFix(errors.New("the registry does not allow deleting"+distribution.Remark(err)),
			"allow it, as with storage.delete.enabled in Docker's registry, or use the registry's own retention rules")
	}
	return r.plain(err)
}

// sweep is the registry's own garbage collection.
func (registry) sweep(blobSet, map[digest.Digest]time.Time, time.Duration) error { return nil }
