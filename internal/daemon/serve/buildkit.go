package serve

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/core/snapshots/storage"
	"github.com/containerd/containerd/v2/plugins/snapshots/native"
	"github.com/containerd/containerd/v2/plugins/snapshots/overlay"
	"github.com/containerd/containerd/v2/plugins/snapshots/overlay/overlayutils"
	"github.com/moby/buildkit/control"
	"github.com/moby/buildkit/executor/oci"
	"github.com/moby/buildkit/frontend"
	"github.com/moby/buildkit/frontend/dockerfile/builder"
	"github.com/moby/buildkit/frontend/gateway"
	"github.com/moby/buildkit/frontend/gateway/forwarder"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/solver"
	"github.com/moby/buildkit/solver/bboltcachestorage"
	"github.com/moby/buildkit/solver/llbsolver/cdidevices"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/source/containerblob"
	httpsource "github.com/moby/buildkit/source/http"
	"github.com/moby/buildkit/util/db"
	"github.com/moby/buildkit/util/db/boltutil"
	"github.com/moby/buildkit/util/entitlements"
	"github.com/moby/buildkit/util/imageutil"
	"github.com/moby/buildkit/util/network/netproviders"
	"github.com/moby/buildkit/util/resolver"
	"github.com/moby/buildkit/worker"
	"github.com/moby/buildkit/worker/base"
	"github.com/moby/buildkit/worker/runc"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// buildKit is BuildKit's controller with one runc worker. It has no eviction
// policy of its own: the janitor evicts from it and from the store together.
type buildKit struct {
	files       daemon.Files
	controller  *control.Controller
	worker      *base.Worker
	keys        solver.CacheManager
	executor    *stepExecutor
	devices     *cdidevices.Manager
	snapshotter string
	durability  *durability
}

func openBuildKit(
	ctx context.Context,
	files daemon.Files,
	store *cas.Store,
	settings daemon.Settings,
	rootless bool,
) (*buildKit, error) {
	b := &buildKit{files: files, durability: &durability{files: files}}
	root := files.BuildKit()
	if err := b.durability.recover(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	sweepCgroups(files)
	// runc does one thing at a time, and briefly. It inherits these variables, and passes none on to a step.
	_ = os.Setenv("GOMAXPROCS", "1")
	_ = os.Setenv("GOGC", "400")
	if err := b.openWorker(ctx, rootless); err != nil {
		return nil, err
	}
	b.worker.CacheMgr = &measuredCache{Manager: b.worker.CacheMgr}
	b.durability.settle(false)
	b.executor.networks.settings = settings
	// The home's owner could do as much without the daemon, and the command asks for consent.
	entitled := []string{entitlements.EntitlementDevice.String()}
	if settings.Privileged || !settings.Public {
		entitled = append(entitled, entitlements.EntitlementSecurityInsecure.String())
	}
	if err := b.replaceSources(store); err != nil {
		return nil, err
	}
	workers := &worker.Controller{}
	if err := workers.Add(b.worker); err != nil {
		return nil, err
	}
	sessions, err := session.NewManager()
	if err != nil {
		return nil, err
	}
	b.worker.CacheMgr = markingCache{Manager: b.worker.CacheMgr, sessions: sessions}
	images, err := newStoreImages(context.WithoutCancel(ctx), b.worker.OCILayoutSource, sessions, store)
	if err != nil {
		return nil, err
	}
	b.worker.SourceManager.Register(images)
	keyStore, err := bboltcachestorage.NewStore(filepath.Join(root, "cache.db"))
	if err != nil {
		return nil, err
	}
	history, err := boltutil.SafeOpen(filepath.Join(root, "history.db"), 0o600, nil)
	if err != nil {
		return nil, err
	}
	external, err := gateway.NewGatewayFrontend(workers.Infos(), nil)
	if err != nil {
		return nil, err
	}
	b.keys = solver.NewCacheManager(ctx, "local", keyStore, worker.NewCacheResultStorage(workers))
	b.controller, err = control.NewController(control.Opt{
		SessionManager:   sessions,
		WorkerController: workers,
		CacheManager:     b.keys,
		Frontends: map[string]frontend.Frontend{
			"dockerfile.v0": forwarder.NewGatewayForwarder(workers.Infos(), builder.Build),
			"gateway.v0":    external,
		},
		Entitlements:   entitled,
		CacheStore:     keyStore,
		HistoryDB:      history,
		LeaseManager:   b.worker.LeaseManager(),
		ContentStore:   b.worker.ContentStore(),
		GarbageCollect: b.worker.GarbageCollect,
		GracefulStop:   ctx.Done(),
	})
	return b, err
}

func (b *buildKit) replaceSources(store *cas.Store) error {
	blobs, err := containerblob.NewSource(containerblob.SourceOpt{
		ContentStore:  b.worker.ContentStore(),
		CacheAccessor: b.worker.CacheMgr,
		RegistryHosts: b.worker.RegistryHosts,
	})
	if err != nil {
		return err
	}
	b.worker.SourceManager.Register(storeSource{Source: blobs, store: store})
	b.worker.HTTPSource, err = httpsource.NewSource(httpsource.Opt{
		CacheAccessor: b.worker.CacheMgr,
		Transport:     newDownloads(),
	})
	if err != nil {
		return err
	}
	b.worker.SourceManager.Register(b.worker.HTTPSource)
	return nil
}

func (b *buildKit) openWorker(ctx context.Context, rootless bool) error {
	root := b.files.BuildKit()
	runcPath := os.Getenv(daemon.RuncVariable)
	factory, err := b.chooseSnapshotter(ctx, root)
	if err != nil {
		return err
	}
	b.snapshotter = factory.Name
	// runc's description of a step, with its secret variables, is written here.
	if err := mountMemory(filepath.Join(root, "runc-"+factory.Name, "executor")); err != nil {
		return err
	}
	// They are read again for each client, and not watched.
	specs, err := cdi.NewCache(cdi.WithAutoRefresh(false),
		cdi.WithSpecDirs(append(cdi.DefaultSpecDirs, b.files.Devices())...))
	if err != nil {
		return err
	}
	b.devices = cdidevices.NewManager(specs, nil)
	options, err := runc.NewWorkerOpt(root, factory, rootless, oci.ProcessSandbox, nil, nil,
		netproviders.Opt{Mode: "host"},
		nil, runcPath, "", false, nil, "", cgroupParent(b.files), b.devices)
	if err != nil {
		return err
	}
	b.durability.databases = append(b.durability.databases, options.MetadataStore.DB().Update,
		options.ContentMetadata.(db.Transactor).Update)
	b.executor = newStepExecutor(options.Executor, runcPath, b.files)
	options.Executor = b.executor
	// The executor has this same map.
	options.NetworkProviders[pb.NetMode_UNSET] = joiner{fallback: options.NetworkProviders[pb.NetMode_NONE]}
	options.RegistryHosts = resolver.NewRegistryConfig(nil)
	torn := &tornCommits{Snapshotter: options.Snapshotter}
	options.Snapshotter = torn
	b.worker, err = base.NewWorker(context.WithoutCancel(ctx), options)
	if err != nil {
		return err
	}
	b.worker.CacheMgr = wholeCache{Manager: b.worker.CacheMgr, torn: torn}
	// The daemon has to start on a full disk too.
	if err := dropStrayLeases(ctx, options); err != nil {
		slog.Warn("cannot free what an earlier daemon has left", "error", err)
	}
	return nil
}

// chooseSnapshotter falls back to whole copies where the home's filesystem
// cannot hold an overlay.
func (b *buildKit) chooseSnapshotter(ctx context.Context, root string) (runc.SnapshotterFactory, error) {
	overlayFactory := runc.SnapshotterFactory{Name: "overlayfs", New: func(root string) (snapshots.Snapshotter, error) {
		database, err := storage.NewMetaStore(filepath.Join(root, "metadata.db"))
		if err != nil {
			return nil, err
		}
		b.durability.addSnapshots(ctx, database)
		return overlay.NewSnapshotter(root, overlay.AsynchronousRemove, overlay.WithMetaStore(database))
	}}
	if _, err := os.Stat(filepath.Join(root, "runc-"+overlayFactory.Name)); err == nil {
		return overlayFactory, nil
	}
	err := overlayutils.Supported(root)
	if err == nil || fault.IsDiskFull(err) {
		return overlayFactory, err
	}
	slog.Warn("overlayfs is not available, so each step copies its filesystem", "cause", err)
	return runc.SnapshotterFactory{Name: "native", New: native.NewSnapshotter}, nil
}

// rest does what has to wait until no client is attached.
func (b *buildKit) rest() {
	// BuildKit keeps a lease in memory for each look at an image, until its controller prunes. That one never does here.
	if b.durability.idle() {
		imageutil.CancelCacheLeases()
	}
	b.durability.settle(false)
}

// close gives cancelled steps a moment to be cleaned up. BuildKit's databases
// are safe without being closed, and the kernel ends whatever is left.
func (b *buildKit) close() {
	b.executor.awaitIdle(2 * time.Second)
	b.durability.settle(true)
	sweepCgroups(b.files)
}
