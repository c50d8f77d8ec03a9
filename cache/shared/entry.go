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

// An entry is an OCI manifest under a tag of its own, so no writer displaces the entry of another key. The manifest's
// config is the record: a job.Result, a cache.Step or a Mount. Its layers list the blobs that the record names, only so
// that a registry does not collect them. An entry uses no media type of Ingot's own, which GitLab's registry refuses.
const (
	// entryType is the first line of the signed bytes.
	entryType = "application/vnd.ingot.cache-entry.v1+json"
	blobType  = "application/octet-stream"
	tagPrefix = "ingot-v1-"
	// maxDocument limits the size of a manifest or a record, as those are read into memory.
	maxDocument = 16 << 20

	nameAnnotation      = "io.ingot.cache.name"
	signerAnnotation    = "io.ingot.cache.signer"
	signatureAnnotation = "io.ingot.cache.signature"
)

// kind is the kind of an entry's record.
type kind string

const (
	resultKind kind = "result"
	stepKind   kind = "step"
	mountKind  kind = "mount"
)

// entryName identifies an entry. Its JSON is hashed into the entry's tag, and is part of what is signed.
type entryName struct {
	Kind    kind        `json:"kind"`
	Project string      `json:"project"`
	Scope   cache.Scope `json:"scope"`
	Key     string      `json:"key"`
	// Fork is omitted outside the fork scope, so that the entries of earlier releases keep their names and signatures.
	Fork cache.ForkID `json:"fork,omitempty"`
}

func nameIn(namespace cache.Namespace, kind kind, key string) entryName {
	return entryName{Kind: kind, Project: namespace.Project, Scope: namespace.Scope, Key: key, Fork: namespace.Fork}
}

func (n entryName) String() string {
	data, _ := json.Marshal(n)
	return string(data)
}

// tag returns the tag under which a Storage keeps the entry.
func (n entryName) tag() string {
	namespace := cache.Namespace{Project: n.Project, Scope: n.Scope, Fork: n.Fork}
	return tagStart(namespace, n.Kind) + digest.FromString(n.String()).Encoded()
}

// tagStart returns the readable part of a tag, from which a server can read the entry's scope and kind.
func tagStart(namespace cache.Namespace, kind kind) string {
	return fmt.Sprintf("%s%s-%s-", tagPrefix, namespace.ScopeName(), kind)
}

// MayUse reports whether a server lets a job in a namespace read the entry under a tag, or write it if write is true.
// A job may use the steps and cache mounts of its own scope, and may read the cache mounts of the trusted scope.
func MayUse(own cache.Namespace, tag string, write bool) bool {
	isTagOf := func(namespace cache.Namespace, kind kind) bool {
		hash, found := strings.CutPrefix(tag, tagStart(namespace, kind))
		return found && digest.SHA256.Validate(hash) == nil
	}
	if isTagOf(own, stepKind) || isTagOf(own, mountKind) {
		return true
	}
	return !write && isTagOf(own.Trusted(), mountKind)
}

// BlobsOf returns the blobs that an entry names, its record included. For a malformed entry it returns an error, and
// at least one descriptor, which need not name any blob.
func BlobsOf(entry []byte) ([]ocispec.Descriptor, error) {
	var manifest ocispec.Manifest
	err := json.Unmarshal(entry, &manifest)
	return append(manifest.Layers, manifest.Config), err
}

// signedBytes returns what the signature of a trusted entry covers. It binds the record to one name, and with the
// record all blobs whose digests are in it. The first line keeps the signature from being accepted for another kind of
// document.
func signedBytes(name entryName, record digest.Digest) []byte {
	return fmt.Appendf(nil, "%s\n%s\n%s\n", entryType, name, record)
}

// marshalRecord returns the JSON of a record, with the required fields of an image's configuration added. An entry
// gives its record the media type of such a configuration, which Quay and Harbor then parse. Readers ignore the fields.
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

// newEntry returns the entry for a record and its blobs. It uses the signer only for an entry of the trusted scope.
func newEntry(
	name entryName,
	record ocispec.Descriptor,
	blobs []ocispec.Descriptor,
	signer *signing.Key,
) ([]byte, error) {
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    record,
		Annotations: map[string]string{
			nameAnnotation:            name.String(),
			ocispec.AnnotationCreated: time.Now().UTC().Format(time.RFC3339Nano),
		},
	}
	// The record is also a layer, as some registries refuse a manifest without layers.
	for _, blob := range slices.Concat(blobs, []ocispec.Descriptor{record}) {
		layer := ocispec.Descriptor{MediaType: blobType, Digest: blob.Digest, Size: blob.Size}
		manifest.Layers = append(manifest.Layers, layer)
	}

	if name.Scope == cache.Trusted {
		signature, err := signer.Sign(signedBytes(name, record.Digest))
		if err != nil {
			return nil, err
		}
		manifest.Annotations[signerAnnotation] = signer.Public().ID()
		manifest.Annotations[signatureAnnotation] = base64.StdEncoding.EncodeToString(signature)
	}
	return json.Marshal(manifest)
}

// checkEntry returns the record's blob for an entry that was found under a name. The error says why the entry must be
// ignored.
func checkEntry(entry []byte, name entryName, trusted []keys.Public) (ocispec.Descriptor, error) {
	var manifest ocispec.Manifest
	err := json.Unmarshal(entry, &manifest)
	if err != nil || manifest.Config.Digest.Validate() != nil || manifest.Config.Size > maxDocument {
		return ocispec.Descriptor{}, errors.New("it is damaged")
	}
	if manifest.Annotations[nameAnnotation] != name.String() {
		return ocispec.Descriptor{}, errors.New("it was copied from another key, project or scope")
	}
	if name.Scope == cache.Trusted {
		if err := checkSignature(&manifest, name, trusted); err != nil {
			return ocispec.Descriptor{}, err
		}
	}
	return manifest.Config, nil
}

// checkSignature fails unless a trusted key has signed an entry's record for the name under which the entry was found.
func checkSignature(manifest *ocispec.Manifest, name entryName, trusted []keys.Public) error {
	// Anyone who can write to the cache can make an entry without a signature.
	signature, _ := base64.StdEncoding.DecodeString(manifest.Annotations[signatureAnnotation])
	if len(signature) == 0 {
		return errors.New("it is not signed")
	}

	// Anyone can sign with a key of their own.
	signerID := manifest.Annotations[signerAnnotation]
	signer := slices.IndexFunc(trusted, func(key keys.Public) bool { return key.ID() == signerID })
	if signer < 0 {
		return fmt.Errorf("it is signed by the key %.12q, which no --trust-key names", signerID)
	}

	// The name is the one that the reader has asked for, and not the one in the annotation. So the check fails for a
	// changed record, and also for a signed entry that was copied to another name with its annotation changed.
	if !trusted[signer].Verifies(signedBytes(name, manifest.Config.Digest), signature) {
		return errors.New("it was altered or copied after it was signed")
	}
	return nil
}
