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

// Storage is where a shared cache keeps its entries and blobs: a folder, a registry, or an agent's server.
// Its methods return fs.ErrNotExist for what is absent. A Storage is not trusted, so a Cache checks all that it reads.
type Storage interface {
	Entry(ctx context.Context, tag string) ([]byte, error)
	PutEntry(ctx context.Context, tag string, data []byte) error
	Blob(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error)
	// PutBlob calls open only if the blob is absent, or if replace is true because the stored copy is damaged.
	PutBlob(ctx context.Context, blob ocispec.Descriptor, replace bool, open func() (io.ReadCloser, error)) error
}

// prunableStorage is a Storage that Prune can list and delete from: a folder or a registry.
type prunableStorage interface {
	Storage
	tags(ctx context.Context) ([]string, error)
	// removeEntry removes the entry under a tag, whose content is data.
	removeEntry(ctx context.Context, tag string, data []byte) error
	// sweep removes the blobs that no entry names, unless the storage does that by itself.
	sweep(rules sweepRules) error
}

// sweepRules says which blobs may be removed after a prune.
type sweepRules struct {
	// kept holds the blobs that the remaining entries name.
	kept blobSet
	// dropped holds the blobs that only removed entries named, each with the latest time at which the writer of such
	// an entry may have written it.
	dropped map[digest.Digest]time.Time
	// grace is how long a writer may take from sending a blob to sending the entry that names it.
	grace time.Duration
}

// Folder returns the absolute path of the folder that a shared cache's address names, or "" if it names a registry.
func Folder(address string) string {
	path := strings.TrimPrefix(address, "file://")
	if strings.Contains(path, "://") || path == "" {
		return ""
	}
	path, _ = filepath.Abs(path)
	return path
}

// registryWithoutScheme matches an address that could be a relative path, but is more likely meant for a registry.
var registryWithoutScheme = regexp.MustCompile(`^(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+:\d+)/`)

func openStorage(address string, timeout time.Duration) (prunableStorage, error) {
	if registryWithoutScheme.MatchString(address) {
		return nil, fault.Mistake(fmt.Errorf("the shared cache %s may be a registry or a folder", address),
			"put oci:// or ./ before it")
	}
	if dir := Folder(address); dir != "" {
		return folder(dir), nil
	}

	repository, err := openRegistry(address, timeout)
	if err != nil {
		// The message does not quote the address, which may hold a password.
		return nil, fault.Mistake(errors.New("the shared cache's address is malformed"),
			"write a folder, or oci://HOST/REPOSITORY in lower case; credentials belong in `docker login`")
	}
	return repository, nil
}
