package buildkit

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

// storeImages is BuildKit's source of images in an OCI layout. It reads an image straight from the home's store, if
// the store has all of it, and else from the client. Overlapping runs share the loading of an image, so all of them
// would wait if the image came from a client that is suspended.
type storeImages struct {
	*containerimage.Source
	store *cas.Store
	// ownSession is the id of a session that the daemon has with itself, and that offers the store. BuildKit reads
	// such images only through a session.
	ownSession string
}

// newStoreImages wraps BuildKit's source, and starts the daemon's own session, which lasts as long as the context.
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
		err := own.Run(ctx, inMemoryDialer(sessions))
		if ctx.Err() == nil {
			slog.Warn("images now come from the clients", "error", err)
		}
	}()

	// Get waits until the session is set up.
	waitCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := sessions.Get(waitCtx, own.ID(), false); err != nil {
		return storeImages{}, err
	}
	return storeImages{Source: images, store: store, ownSession: own.ID()}, nil
}

// inMemoryDialer connects a session to the daemon's own manager of sessions, without a socket.
func inMemoryDialer(sessions *session.Manager) session.Dialer {
	return func(ctx context.Context, _ string, headers map[string][]string) (net.Conn, error) {
		clientEnd, serverEnd := net.Pipe()
		go func() { _ = sessions.HandleConn(ctx, serverEnd, headers) }()
		return clientEnd, nil
	}
}

// Resolve implements source.Source.
func (s storeImages) Resolve(
	ctx context.Context, id source.Identifier, sessions *session.Manager, vertex solver.Vertex,
) (source.SourceInstance, error) {
	image, isImage := id.(*containerimage.OCIIdentifier)
	if !isImage || image.StoreID != stepcall.Store || !s.hasWhole(image.Reference.Digest()) {
		return s.Source.Resolve(ctx, id, sessions, vertex)
	}
	if caller, _ := sessions.Get(ctx, s.ownSession, true); caller == nil {
		// The daemon's own session has ended.
		return s.Source.Resolve(ctx, id, sessions, vertex)
	}
	fromStore := *image
	fromStore.SessionID = s.ownSession
	return s.Source.Resolve(ctx, &fromStore, sessions, vertex)
}

// hasWhole reports whether the store has an image's manifest, layers and configuration. It is false for an index,
// and for most images of a client on another machine.
func (s storeImages) hasWhole(image digest.Digest) bool {
	data, err := s.store.Get(image)
	if err != nil {
		return false
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return false
	}
	return s.store.Keep(append(manifest.Layers, manifest.Config)...)
}
