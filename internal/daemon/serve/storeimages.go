package serve

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/moby/buildkit/session"
	sessioncontent "github.com/moby/buildkit/session/content"
	"github.com/moby/buildkit/solver"
	"github.com/moby/buildkit/source"
	"github.com/moby/buildkit/source/containerimage"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// storeImages reads an image straight from the home's store, if that has all of it. Overlapping
// runs share the loading of an image, so all would wait if it came from a client that is suspended.
type storeImages struct {
	*containerimage.Source
	store *cas.Store
	// session is one that the daemon has with itself, as BuildKit reads such images only through a session.
	session string
}

func newStoreImages(
	ctx context.Context, images *containerimage.Source, sessions *session.Manager, store *cas.Store,
) (storeImages, error) {
	own, err := session.NewSession(ctx, "")
	if err != nil {
		return storeImages{}, err
	}
	stores := map[string]content.Store{"oci:" + stepcall.Store: store.Offer()}
	own.Allow(sessioncontent.NewAttachable(stores))
	go func() {
		err := own.Run(ctx, func(ctx context.Context, _ string, headers map[string][]string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _ = sessions.HandleConn(ctx, far, headers) }()
			return near, nil
		})
		if ctx.Err() == nil {
			slog.Warn("images now come from the clients", "error", err)
		}
	}()
	arrival, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err = sessions.Get(arrival, own.ID(), false)
	return storeImages{Source: images, store: store, session: own.ID()}, err
}

func (s storeImages) Resolve(
	ctx context.Context, id source.Identifier, sessions *session.Manager, vertex solver.Vertex,
) (source.SourceInstance, error) {
	image, isImage := id.(*containerimage.OCIIdentifier)
	if !isImage || image.StoreID != stepcall.Store || !s.hasWhole(image.Reference.Digest()) {
		return s.Source.Resolve(ctx, id, sessions, vertex)
	}
	if caller, _ := sessions.Get(ctx, s.session, true); caller == nil {
		return s.Source.Resolve(ctx, id, sessions, vertex)
	}
	fromStore := *image
	fromStore.SessionID = s.session
	return s.Source.Resolve(ctx, &fromStore, sessions, vertex)
}

// hasWhole is false for an index, and for most images of a client on another machine.
func (s storeImages) hasWhole(image digest.Digest) bool {
	var manifest ocispec.Manifest
	data, err := s.store.Get(image)
	if err != nil || json.Unmarshal(data, &manifest) != nil {
		return false
	}
	return s.store.Keep(append(manifest.Layers, manifest.Config)...)
}
