package buildkit

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/core/snapshots/storage"
	"github.com/containerd/containerd/v2/plugins/snapshots/native"
	"github.com/containerd/containerd/v2/plugins/snapshots/overlay"
	"github.com/containerd/containerd/v2/plugins/snapshots/overlay/overlayutils"
	"github.com/moby/buildkit/executor/oci"
	"github.com/moby/buildkit/solver/llbsolver/cdidevices"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/util/db"
	"github.com/moby/buildkit/util/network/netproviders"
	"github.com/moby/buildkit/util/resolver"
	"github.com/moby/buildkit/worker/base"
	"github.com/moby/buildkit/worker/runc"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve/isolation"
	"github.com/ingot-ci/ingot/internal/daemon/serve/steps"
	"github.com/ingot-ci/ingot/internal/fault"
)

// openWorker creates BuildKit's runc worker, with Ingot's executor, network provider and wrappers.
func (i *Instance) openWorker(ctx context.Context, options Options) error {
	runcPath := os.Getenv(daemon.RuncVariable)
	// runc does one thing at a time, and briefly. It inherits these variables, and passes neither on to a step.
	_ = os.Setenv("GOMAXPROCS", "1")
	_ = os.Setenv("GOGC", "400")

	parts, err := i.newWorkerParts(ctx, runcPath, options.Rootless)
	if err != nil {
		return err
	}
	i.durability.addDatabase(parts.MetadataStore.DB().Update)
	i.durability.addDatabase(parts.ContentMetadata.(db.Transactor).Update)

	i.Executor = steps.NewExecutor(parts.Executor, runcPath, i.files, options.Settings)
	parts.Executor = i.Executor
	// BuildKit's executor shares this map, and so sees the new provider.
	parts.NetworkProviders[pb.NetMode_UNSET] = steps.NetworkProvider{None: parts.NetworkProviders[pb.NetMode_NONE]}
	parts.RegistryHosts = resolver.NewRegistryConfig(nil)
	lost := &lostSnapshots{Snapshotter: parts.Snapshotter}
	parts.Snapshotter = lost

	i.worker, err = base.NewWorker(context.WithoutCancel(ctx), parts)
	if err != nil {
		return err
	}
	i.worker.CacheMgr = &measuringCache{Manager: lossAwareCache{Manager: i.worker.CacheMgr, lost: lost}}

	// This may fail on a full disk, on which the daemon has to start too.
	if err := dropStrayLeases(ctx, parts); err != nil {
		slog.Warn("cannot free what an earlier daemon has left", "error", err)
	}
	return nil
}

// newWorkerParts returns the parts of a runc worker as BuildKit makes them.
func (i *Instance) newWorkerParts(ctx context.Context, runcPath string, rootless bool) (base.WorkerOpt, error) {
	root := i.files.BuildKit()
	snapshotter, err := i.chooseSnapshotter(ctx)
	if err != nil {
		return base.WorkerOpt{}, err
	}
	i.Snapshotter = snapshotter.Name
	// BuildKit writes each container's description for runc here, and that holds the step's secret variables.
	if err := isolation.MountTmpfs(filepath.Join(root, "runc-"+snapshotter.Name, "executor")); err != nil {
		return base.WorkerOpt{}, err
	}

	// RefreshDevices reads the descriptions again for each client, so their folders need no watching.
	deviceFolders := slices.Concat(cdi.DefaultSpecDirs, []string{i.files.Devices()})
	deviceSpecs, err := cdi.NewCache(cdi.WithAutoRefresh(false), cdi.WithSpecDirs(deviceFolders...))
	if err != nil {
		return base.WorkerOpt{}, err
	}
	i.devices = cdidevices.NewManager(deviceSpecs, nil)

	return runc.NewWorkerOpt(
		root, snapshotter, rootless, oci.ProcessSandbox,
		nil, // labels
		nil, // mapping of users
		netproviders.Opt{Mode: "host"},
		nil, // DNS settings
		runcPath,
		"",    // AppArmor profile
		false, // SELinux
		nil,   // limit on parallel operations
		"",    // socket for traces
		isolation.CgroupParent(i.files),
		i.devices,
	)
}

// chooseSnapshotter returns overlayfs if the home has used it before, or its filesystem can hold an overlay.
// Otherwise it returns the native snapshotter, which makes whole copies.
func (i *Instance) chooseSnapshotter(ctx context.Context) (runc.SnapshotterFactory, error) {
	overlayfs := runc.SnapshotterFactory{
		Name: "overlayfs",
		New:  func(root string) (snapshots.Snapshotter, error) { return i.newOverlaySnapshotter(ctx, root) },
	}
	if _, err := os.Stat(filepath.Join(i.files.BuildKit(), "runc-"+overlayfs.Name)); err == nil {
		return overlayfs, nil
	}

	err := overlayutils.Supported(i.files.BuildKit())
	if err == nil {
		return overlayfs, nil
	}
	if fault.IsDiskFull(err) {
		// The check has failed for lack of space, which says nothing about overlayfs.
		return runc.SnapshotterFactory{}, err
	}
	slog.Warn("overlayfs is not available, so each step copies its filesystem", "cause", err)
	return runc.SnapshotterFactory{Name: "native", New: native.NewSnapshotter}, nil
}

func (i *Instance) newOverlaySnapshotter(ctx context.Context, root string) (snapshots.Snapshotter, error) {
	database, err := storage.NewMetaStore(filepath.Join(root, "metadata.db"))
	if err != nil {
		return nil, err
	}
	i.durability.addDatabase(snapshotTransactor(context.WithoutCancel(ctx), database))
	return overlay.NewSnapshotter(root, overlay.AsynchronousRemove, overlay.WithMetaStore(database))
}
