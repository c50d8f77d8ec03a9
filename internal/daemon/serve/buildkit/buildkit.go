// Package buildkit assembles the daemon's BuildKit from BuildKit's libraries: a controller with one runc worker,
// whose executor is that of package steps. It also holds the wrappers by which Ingot changes BuildKit without a fork.
// They read images and archives straight from the store, mark the snapshots that may hold a secret, flush less often,
// and survive a full disk.
package buildkit

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/moby/buildkit/control"
	"github.com/moby/buildkit/frontend"
	"github.com/moby/buildkit/frontend/dockerfile/builder"
	"github.com/moby/buildkit/frontend/gateway"
	"github.com/moby/buildkit/frontend/gateway/forwarder"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/solver"
	"github.com/moby/buildkit/solver/bboltcachestorage"
	"github.com/moby/buildkit/solver/llbsolver/cdidevices"
	"github.com/moby/buildkit/source/containerblob"
	httpsource "github.com/moby/buildkit/source/http"
	"github.com/moby/buildkit/util/db/boltutil"
	"github.com/moby/buildkit/util/entitlements"
	"github.com/moby/buildkit/util/imageutil"
	"github.com/moby/buildkit/worker"
	"github.com/moby/buildkit/worker/base"
	"google.golang.org/grpc"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve/isolation"
	"github.com/ingot-ci/ingot/internal/daemon/serve/steps"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Options describes the daemon that an Instance belongs to.
type Options struct {
	Files    daemon.Files
	Store    *cas.Store
	Settings daemon.Settings
	Rootless bool
}

// Instance is the daemon's BuildKit. It has no eviction policy of its own, as the daemon evicts from BuildKit and
// from the store together.
type Instance struct {
	Executor *steps.Executor
	// Snapshotter is the name of the snapshotter in use.
	Snapshotter string

	files      daemon.Files
	controller *control.Controller
	worker     *base.Worker
	cacheKeys  solver.CacheManager
	devices    *cdidevices.Manager
	durability *durability
}

// Open opens BuildKit's state in the daemon's folder. The daemon's mount namespace must have been set up.
func Open(ctx context.Context, options Options) (*Instance, error) {
	instance := &Instance{files: options.Files, durability: &durability{files: options.Files}}
	if err := instance.durability.recover(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Files.BuildKit(), 0o700); err != nil {
		return nil, err
	}
	isolation.RemoveCgroups(options.Files)

	if err := instance.openWorker(ctx, options); err != nil {
		return nil, err
	}
	instance.durability.flushIfIdle()
	if err := instance.replaceSources(options.Store); err != nil {
		return nil, err
	}

	sessions, err := session.NewManager()
	if err != nil {
		return nil, err
	}
	instance.worker.CacheMgr = markingCache{Manager: instance.worker.CacheMgr, sessions: sessions}
	images, err := newStoreImages(context.WithoutCancel(ctx), instance.worker.OCILayoutSource, sessions, options.Store)
	if err != nil {
		return nil, err
	}
	instance.worker.SourceManager.Register(images)

	if err := instance.openController(ctx, sessions, options.Settings); err != nil {
		return nil, err
	}
	instance.Executor.CacheMounts.Recover()
	return instance, nil
}

// replaceSources registers Ingot's own sources for blobs and for downloads, in place of BuildKit's.
func (i *Instance) replaceSources(store *cas.Store) error {
	blobs, err := containerblob.NewSource(containerblob.SourceOpt{
		ContentStore:  i.worker.ContentStore(),
		CacheAccessor: i.worker.CacheMgr,
		RegistryHosts: i.worker.RegistryHosts,
	})
	if err != nil {
		return err
	}
	i.worker.SourceManager.Register(storeBlobs{Source: blobs, store: store})

	i.worker.HTTPSource, err = httpsource.NewSource(httpsource.Opt{
		CacheAccessor: i.worker.CacheMgr,
		Transport:     newDownloadTransport(),
	})
	if err != nil {
		return err
	}
	i.worker.SourceManager.Register(i.worker.HTTPSource)
	return nil
}

// openController creates the controller, which is BuildKit's gRPC service. It stops when the context ends.
func (i *Instance) openController(ctx context.Context, sessions *session.Manager, settings daemon.Settings) error {
	workers := &worker.Controller{}
	if err := workers.Add(i.worker); err != nil {
		return err
	}
	keyStore, err := bboltcachestorage.NewStore(filepath.Join(i.files.BuildKit(), "cache.db"))
	if err != nil {
		return err
	}
	history, err := boltutil.SafeOpen(filepath.Join(i.files.BuildKit(), "history.db"), 0o600, nil)
	if err != nil {
		return err
	}
	externalFrontends, err := gateway.NewGatewayFrontend(workers.Infos(), nil)
	if err != nil {
		return err
	}

	i.cacheKeys = solver.NewCacheManager(ctx, "local", keyStore, worker.NewCacheResultStorage(workers))
	i.controller, err = control.NewController(control.Opt{
		SessionManager:   sessions,
		WorkerController: workers,
		CacheManager:     i.cacheKeys,
		Frontends: map[string]frontend.Frontend{
			"dockerfile.v0": forwarder.NewGatewayForwarder(workers.Infos(), builder.Build),
			"gateway.v0":    externalFrontends,
		},
		Entitlements:   allowedEntitlements(settings),
		CacheStore:     keyStore,
		HistoryDB:      history,
		LeaseManager:   i.worker.LeaseManager(),
		ContentStore:   i.worker.ContentStore(),
		GarbageCollect: i.worker.GarbageCollect,
		GracefulStop:   ctx.Done(),
	})
	return err
}

// allowedEntitlements returns the entitlements that clients may ask for.
func allowedEntitlements(settings daemon.Settings) []string {
	allowed := []string{entitlements.EntitlementDevice.String()}
	// Unless the daemon is public, its clients are the home's owner, who could do as much without the daemon as a
	// privileged step can. The command asks that user for consent.
	if settings.Privileged || !settings.Public {
		allowed = append(allowed, entitlements.EntitlementSecurityInsecure.String())
	}
	return allowed
}

// Register adds BuildKit's services to a gRPC server.
func (i *Instance) Register(server *grpc.Server) {
	i.controller.Register(server)
}

// RefreshDevices reads the descriptions of CDI devices again.
func (i *Instance) RefreshDevices() {
	// A malformed description shows when a job asks for its device.
	_ = i.devices.Refresh()
}

// AddClient records that a client has attached. The caller must call RemoveClient when the client has gone.
func (i *Instance) AddClient() {
	i.durability.addClient()
}

// RemoveClient records that a client has gone.
func (i *Instance) RemoveClient() {
	i.durability.removeClient()
}

// MaintainIfIdle does the work that has to wait until no client is attached. With clients, it does nothing.
func (i *Instance) MaintainIfIdle() {
	// BuildKit keeps a lease in memory for each look at an image, until its controller prunes. Here it never does.
	if i.durability.isIdle() {
		imageutil.CancelCacheLeases()
	}
	i.durability.flushIfIdle()
}

// Close gives cancelled steps a moment to be cleaned up, and flushes the databases. Those are safe without being
// closed, and the kernel ends whatever is still running when the daemon exits.
func (i *Instance) Close() {
	const cleanUpTime = 2 * time.Second
	i.Executor.AwaitIdle(cleanUpTime)
	i.durability.flush()
	isolation.RemoveCgroups(i.files)
}
