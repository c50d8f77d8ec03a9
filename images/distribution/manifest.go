package distribution

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// ErrImmutable is wrapped by the error for a tag that the registry will not move.
var ErrImmutable = errors.New("the tag exists, and the registry does not let it move")

// Manifest fetches a manifest or an index. If the reference is a digest, the content is checked against the digest.
func (c *Client) Manifest(ctx context.Context, ref name.Reference) ([]byte, error) {
	for attempt := 1; ; attempt++ {
		found, err := c.puller.Get(ctx, ref)
		if errors.Is(err, errBroken) && attempt < attempts {
			continue
		}
		if err != nil {
			return nil, err
		}
		// For a signed manifest of schema 1, go-containerregistry believes the registry about the digest.
		_, byDigest := ref.(name.Digest)
		if byDigest && digest.FromBytes(found.Manifest).String() != ref.Identifier() {
			return nil, errors.New("it sent a manifest that does not match its digest")
		}
		return found.Manifest, nil
	}
}

// Digest returns what a reference stands for in its repository. It asks with HEAD, which
// Docker Hub does not count as a pull.
func (c *Client) Digest(ctx context.Context, ref name.Reference) (digest.Digest, error) {
	found, err := c.puller.Head(ctx, ref)
	if err == nil && found.Digest.Algorithm == digest.SHA256.String() {
		return digest.Digest(found.Digest.String()), nil
	}
	if isConnectionError(err) || ctx.Err() != nil {
		return "", causeOf(ctx, err)
	}
	// Some registries refuse HEAD or leave the digest out, and only the answer to a GET says what is wrong.
	data, err := c.Manifest(ctx, ref)
	if err != nil {
		return "", err
	}
	return digest.FromBytes(data), nil
}

// PutManifest stores a manifest or an index whose blobs the repository already has. If a tag points to this
// manifest already, nothing is sent, because Harbor refuses any second push to an immutable tag.
func (c *Client) PutManifest(ctx context.Context, ref name.Reference, mediaType string, data []byte) error {
	manifest := rawManifest{mediaType: mediaType, data: data}
	if _, isTag := ref.(name.Tag); !isTag {
		return c.pusher.Put(ctx, ref, manifest)
	}
	wanted := digest.FromBytes(data)
	if c.peek(ctx, ref) == wanted {
		return nil
	}
	err := c.pusher.Put(ctx, ref, manifest)
	// Harbor refuses to move a tag with 412, and Amazon's and Google's registries do with 400.
	if Status(err) != http.StatusPreconditionFailed && Status(err) != http.StatusBadRequest {
		return err
	}
	current := c.peek(ctx, ref)
	switch {
	case current == wanted:
		// Another run has pushed the same manifest in the meantime.
		return nil
	case current != "" && mentionsImmutable(err):
		return fmt.Errorf("%w: %w", ErrImmutable, err)
	}
	return err
}

// peek returns the digest that a tag points to, or "" if it cannot find out. It ignores errors, as the push that
// follows reports them.
func (c *Client) peek(ctx context.Context, tag name.Reference) digest.Digest {
	found, err := c.puller.Head(ctx, tag)
	if err != nil {
		return ""
	}
	return digest.Digest(found.Digest.String())
}

// rawManifest offers a manifest to go-containerregistry, byte for byte.
type rawManifest struct {
	mediaType string
	data      []byte
}

func (m rawManifest) RawManifest() ([]byte, error)        { return m.data, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.MediaType(m.mediaType), nil }

// DeleteManifest removes a manifest that has one tag.
func (c *Client) DeleteManifest(ctx context.Context, tag name.Tag, manifest digest.Digest) error {
	session, err := c.session(ctx, tag.Repository, transport.DeleteScope)
	if Status(err) == http.StatusBadRequest {
		// Quay gives no token for the action "delete", and lets whoever may push delete.
		session, err = c.session(ctx, tag.Repository, transport.PushScope)
	}
	if err != nil {
		return err
	}
	remove := func(reference string) error {
		address := urlOf(tag.Repository, "manifests", reference)
		request, err := http.NewRequestWithContext(ctx, http.MethodDelete, address, nil)
		if err != nil {
			return err
		}
		response, err := session.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		return transport.CheckError(response, http.StatusOK, http.StatusAccepted)
	}
	// Many registries cannot delete a tag, while Google's deletes a manifest only after its tag.
	err = remove(manifest.String())
	if !hasCode(err, "GOOGLE_MANIFEST_DANGLING_TAG") {
		return err
	}
	if err := remove(tag.TagStr()); err != nil {
		return err
	}
	return remove(manifest.String())
}

// Tags lists a repository's tags.
func (c *Client) Tags(ctx context.Context, repository name.Repository) ([]string, error) {
	return c.puller.List(ctx, repository)
}

// Referrers lists the manifests that have the given one as their subject.
func (c *Client) Referrers(ctx context.Context, subject name.Digest) ([]ocispec.Descriptor, error) {
	found, err := remote.Referrers(subject, remote.Reuse(c.puller), remote.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	data, err := found.RawManifest()
	if err != nil {
		return nil, err
	}
	var index ocispec.Index
	if json.Unmarshal(data, &index) != nil {
		return nil, errors.New("its list of referrers is malformed")
	}
	return index.Manifests, nil
}

// BlankConfig is the configuration of an image that runs nowhere. With it, any registry accepts a manifest whose
// layers are not an image's. GitLab's registry takes only the media types that it knows, so the type must be an
// image's, and Quay and Harbor parse a configuration of that type.
const BlankConfig = `{"architecture":"unknown","os":"unknown","rootfs":{"type":"layers","diff_ids":[]}}`

// BlankConfigDescriptor describes BlankConfig.
func BlankConfigDescriptor() ocispec.Descriptor {
	return ocispec.Descriptor{
		MediaType: ocispec.MediaTypeImageConfig,
		Digest:    digest.FromString(BlankConfig),
		Size:      int64(len(BlankConfig)),
	}
}
