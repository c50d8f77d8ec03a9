package shared

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/images/distribution"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// An entry is an OCI manifest under a tag of its own, so no writer can displace
// another's entry. Its config is the record. Its layers keep a registry from
// collecting the blobs that the record names, and are read by no one.
// It has no media type of Ingot's own, as GitLab's registry would refuse that.
const (
	// entryType is the first line of what is signed.
	entryType = "application/vnd.ingot.cache-entry.v1+json"
	blobType  = "application/octet-stream"
	tagPrefix = "ingot-v1-"
	// maxDocument bounds a manifest or record, which is read into memory.
	maxDocument = 16 << 20

	nameAnnotation      = "io.ingot.cache.name"
	signerAnnotation    = "io.ingot.cache.signer"
	signatureAnnotation = "io.ingot.cache.signature"
)

type kind string

const (
	resultKind kind = "result"
	stepKind   kind = "step"
	mountKind  kind = "mount"
)

// name says what an entry is of.
type name struct {
	Kind    kind        `json:"kind"`
	Project string      `json:"project"`
	Scope   cache.Scope `json:"scope"`
	Key     string      `json:"key"`
	// Fork is left out in the other scopes, so that their names and signatures stay as they were released.
	Fork cache.ForkID `json:"fork,omitempty"`
}

func nameIn(namespace cache.Namespace, k kind, key string) name {
	return name{Kind: k, Project: namespace.Project, Scope: namespace.Scope, Key: key, Fork: namespace.Fork}
}

func (n name) String() string {
	data, _ := json.Marshal(n)
	return string(data)
}

func (n name) tag() string {
	namespace := cache.Namespace{Project: n.Project, Scope: n.Scope, Fork: n.Fork}
	return tagStart(namespace, n.Kind) + digest.FromString(n.String()).Encoded()
}

// tagStart is the readable part of a tag, from which a server tells whose entry it is.
func tagStart(namespace cache.Namespace, k kind) string {
	return fmt.Sprintf("%s%s-%s-", tagPrefix, namespace.ScopeName(), k)
}

// MayUse reports whether a job in a namespace may read the step or cache mount under a tag, or else write it.
func MayUse(own cache.Namespace, tag string, write bool) bool {
	is := func(namespace cache.Namespace, k kind) bool {
		hash, found := strings.CutPrefix(tag, tagStart(namespace, k))
		return found && digest.SHA256.Validate(hash) == nil
	}
	return is(own, stepKind) || is(own, mountKind) || !write && is(own.Trusted(), mountKind)
}

// BlobsOf returns the blobs that an entry names.
func BlobsOf(entry []byte) ([]ocispec.Descriptor, error) {
	var manifest ocispec.Manifest
	err := json.Unmarshal(entry, &manifest)
	return append(manifest.Layers, manifest.Config), err
}

// signedBytes binds a record, and through its digests all blobs, to one name.
// The first line keeps the signature from passing for any other kind.
func signedBytes(n name, record digest.Digest) []byte {
	return fmt.Appendf(nil, "%s\n%s\n%s\n", entryType, n, record)
}

// marshalRecord adds the fields of an image's configuration to a record, as the entry gives it that
// media type, and Quay and Harbor then parse it. Whoever reads the record ignores them.
func marshalRecord[T any](record T) ([]byte, error) {
	data, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(distribution.BlankConfig), &fields); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func newEntry(n name, record ocispec.Descriptor, blobs []ocispec.Descriptor, signer *signing.Key) ([]byte, error) {
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, Config: record,
		Annotations: map[string]string{
			nameAnnotation:            n.String(),
			ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano),
		},
	}
	// Some registries refuse a manifest without layers.
	for _, blob := range slices.Concat(blobs, []ocispec.Descriptor{record}) {
		manifest.Layers = append(manifest.Layers, ocispec.Descriptor{
			MediaType: blobType,
			Digest:    blob.Digest,
			Size:      blob.Size,
		})
	}
	if n.Scope == cache.Trusted {
		signature, err := signer.Sign(signedBytes(n, record.Digest))
		if err != nil {
			return nil, err
		}
		manifest.Annotations[signerAnnotation] = signer.Public().ID()
		manifest.Annotations[signatureAnnotation] = base64.StdEncoding.EncodeToString(signature)
	}
	return json.Marshal(manifest)
}

// checkEntry returns the record of an entry that was found under a name, or why it must be ignored.
func checkEntry(data []byte, n name, trusted []keys.Public) (record ocispec.Descriptor, err error) {
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) != nil ||
		manifest.Config.Digest.Validate() != nil || manifest.Config.Size > maxDocument {
		return record, errors.New("it is damaged")
	}
	if manifest.Annotations[nameAnnotation] != n.String() {
		return record, errors.New("it was copied from another key, project or scope")
	}
	if n.Scope != cache.Trusted {
		return manifest.Config, nil
	}
	signature, _ := base64.StdEncoding.DecodeString(manifest.Annotations[signatureAnnotation])
	signer := slices.IndexFunc(trusted,
		func(key keys.Public) bool { return key.ID() == manifest.Annotations[signerAnnotation] })
	switch {
	// Anyone who can write could have made it.
	case len(signature) == 0:
		return record, errors.New("it is not signed")
	// Anyone can sign with a key of their own.
	case signer < 0:
		return record, fmt.Errorf("it is signed by the key %.12q, which no --trust-key names",
			manifest.Annotations[signerAnnotation])
	// The name is the one asked for, so a changed record and a copy with a changed annotation both fail.
	case !trusted[signer].Verifies(signedBytes(n, manifest.Config.Digest), signature):
		return record, errors.New("it was altered or copied after it was signed")
	}
	return manifest.Config, nil
}
