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

// errDenied is wrapped in the error for a request that a registry does not allow. Quay and Docker Hub also give
// that answer for a repository to which nothing has been pushed yet.
var errDenied = errors.New("access is denied")

// registry is the Storage in one repository of a registry. It uses the user's Docker credentials.
type registry struct {
	repository ociname.Repository
	client     *distribution.Client
}

// openRegistry parses an address of the form oci://HOST/REPOSITORY, or oci+http:// for a registry without TLS.
func openRegistry(address string, timeout time.Duration) (registry, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	options := []ociname.Option{ociname.StrictValidation}
	switch scheme {
	case "oci":
	case "oci+http":
		options = append(options, ociname.Insecure)
	default:
		return registry{}, errors.ErrUnsupported
	}

	repository, err := ociname.NewRepository(strings.TrimSuffix(rest, "/"), options...)
	if err != nil {
		return registry{}, err
	}
	return registry{repository: repository, client: distribution.New(timeout)}, nil
}

// userError rewords a client's error for the user, and makes it match the errors that a Storage promises. It leaves out
// the request's URL, which may hold a token. It returns nil for nil.
func (r registry) userError(err error) error {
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
	return data, r.userError(err)
}

func (r registry) PutEntry(ctx context.Context, tag string, data []byte) error {
	return r.userError(r.client.PutManifest(ctx, r.repository.Tag(tag), ocispec.MediaTypeImageManifest, data))
}

func (r registry) Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	content, err := r.client.OpenBlob(ctx, r.repository, blob.Digest)
	return content, r.userError(err)
}

// PutBlob never replaces a blob, as a registry checks each blob against its digest, and so has no damaged ones.
func (r registry) PutBlob(
	ctx context.Context,
	blob ocispec.Descriptor,
	_ bool,
	open func() (io.ReadCloser, error),
) error {
	return r.userError(r.client.PutBlob(ctx, r.repository, blob, open))
}

func (r registry) tags(ctx context.Context) ([]string, error) {
	tags, err := r.client.Tags(ctx, r.repository)
	return tags, r.userError(err)
}

func (r registry) removeEntry(ctx context.Context, tag string, data []byte) error {
	err := r.client.DeleteManifest(ctx, r.repository.Tag(tag), digest.FromBytes(data))
	if distribution.Status(err) == http.StatusMethodNotAllowed {
		return fault.WithFix(errors.New("the registry does not allow deleting"+distribution.Remark(err)),
			"allow it, as with storage.delete.enabled in Docker's registry, or use the registry's own retention rules")
	}
	return r.userError(err)
}

// sweep does nothing, as a registry collects the blobs that no manifest names by itself.
func (registry) sweep(sweepRules) error { return nil }
