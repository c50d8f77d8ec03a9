package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/pkg/kernelversion"
	continuity "github.com/containerd/continuity/fs"
	"github.com/moby/buildkit/executor"
	"github.com/moby/buildkit/executor/oci"
	"github.com/moby/locker"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/mtimes"
	"github.com/ingot-ci/ingot/pipeline"
)

// A cache's volume holds the folder that steps see, and beside it what the
// daemon knows about that folder. Both are evicted together.
const (
	volumeData   = "data"
	volumeLedger = "ledger"
	volumeOwner  = "owner"
)

// volumeLocks orders the steps that prepare one volume at the same time.
var volumeLocks = locker.New()

func lockVolumes(volumes []string) (unlock func()) {
	for _, volume := range volumes {
		volumeLocks.Lock(volume)
	}
	return func() {
		for _, volume := range volumes {
			_ = volumeLocks.Unlock(volume)
		}
	}
}

// prepareCaches makes each of a step's cache mounts writable for its user, and
// gives the workspace's files mtimes that are truthful for those mounts. The
// caller calls finish when the step has ended.
func prepareCaches(ctx context.Context, request daemon.WatchRequest, c *container) (finish func(), err error) {
	var volumes []string
	for i, m := range c.mounts {
		if !slices.Contains(request.Caches, m.Dest) {
			continue
		}
		volume, release, err := volumeOf(ctx, m)
		if err != nil {
			return nil, err
		}
		defer release()
		volumes = append(volumes, volume)
		c.mounts[i].Selector = volumeData
	}
	if len(volumes) == 0 {
		return func() {}, nil
	}
	slices.Sort(volumes)
	defer lockVolumes(volumes)()

	err = withRoot(ctx, c.root, func(rootDir, upperDir string) error {
		uid, gid, _, err := oci.GetUser(rootDir, c.process.Meta.User)
		if err != nil {
			return err
		}
		workspace, err := continuity.RootPath(rootDir, pipeline.Workspace)
		if err != nil {
			return err
		}
		ledgers := make([]mtimes.Mount, len(volumes))
		for i, volume := range volumes {
			ledgers[i] = mtimes.Mount{Data: filepath.Join(volume, volumeData), Ledger: filepath.Join(volume, volumeLedger)}
			if err := handOver(volume, int(uid), int(gid)); err != nil {
				return err
			}
		}
		visit, err := mtimes.Begin(ctx, workspace, mtimes.Step{Name: request.Step, Image: request.Image}, ledgers)
		finish = func() {
			defer lockVolumes(volumes)()
			changes, err := continuity.RootPath(upperDir, strings.TrimPrefix(workspace, rootDir))
			if err == nil {
				err = visit.End(context.WithoutCancel(ctx), changes)
			}
			// Without a ledger, nothing in the mount passes for fresh.
			for _, m := range ledgers {
				if err != nil {
					_ = os.Remove(m.Ledger)
				}
			}
		}
		return err
	})
	return finish, err
}

// volumeOf returns the folder behind a cache mount. Having no parent, it is a bind mount.
func volumeOf(ctx context.Context, m executor.Mount) (dir string, release func(), err error) {
	mounts, release, err := mountsOf(ctx, m)
	if err != nil {
		return "", nil, err
	}
	if len(mounts) != 1 || !strings.HasSuffix(mounts[0].Type, "bind") {
		release()
		return "", nil, fmt.Errorf("the cache at %s is not a plain folder", m.Dest)
	}
	return mounts[0].Source, release, nil
}

func mountsOf(ctx context.Context, m executor.Mount) ([]mount.Mount, func(), error) {
	mountable, err := m.Src.Mount(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	mounts, release, err := mountable.Mount()
	return mounts, func() {
		if release != nil {
			_ = release()
		}
	}, err
}

// withRoot mounts a step's root filesystem for the time of one call. What is
// written to it lands in upperDir.
func withRoot(ctx context.Context, root executor.Mount, use func(dir, upperDir string) error) error {
	mounts, release, err := mountsOf(ctx, root)
	if err != nil {
		return err
	}
	defer release()
	mounts = slices.Clone(mounts)
	upperDir, marker := mounts[0].Source, ""
	for _, option := range mounts[0].Options {
		switch name, dir, _ := strings.Cut(option, "="); {
		case name == "upperdir":
			upperDir = dir
		// Changing an mtime copies the file up. Unless the overlay is volatile, each
		// copy waits for the disk. The step's own mount syncs them all at its end.
		case name == "workdir" && volatileOverlays():
			marker, mounts[0].Options = filepath.Join(dir, "work", "incompat"), slices.Concat(mounts[0].Options, []string{"volatile"})
		}
	}
	dir, err := os.MkdirTemp("", "root")
	if err != nil {
		return err
	}
	defer os.Remove(dir)
	if err := mount.All(mounts, dir); err != nil {
		return err
	}
	// The kernel refuses to mount the overlay again while its marker is there.
	return errors.Join(use(dir, upperDir), mount.Unmount(dir, 0), os.RemoveAll(marker))
}

// handOver gives a volume's files to a user, unless that user had them last.
// Root needs no such help.
func handOver(volume string, uid, gid int) error {
	data, record := filepath.Join(volume, volumeData), filepath.Join(volume, volumeOwner)
	if err := os.MkdirAll(data, 0o755); err != nil {
		return err
	}
	owner := fmt.Sprintf("%d:%d", uid, gid)
	if last, err := os.ReadFile(record); err == nil && string(last) == owner {
		return nil
	}
	if uid != 0 {
		// Another step may be changing the folder. Through a Root, no link leads out of it.
		root, err := os.OpenRoot(data)
		if err != nil {
			return err
		}
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, _ error) error {
			_ = root.Lchown(name, uid, gid)
			return nil
		})
	}
	return os.WriteFile(record, []byte(owner), 0o600)
}

var volatileOverlays = sync.OnceValue(func() bool {
	recent, _ := kernelversion.GreaterEqualThan(kernelversion.KernelVersion{Kernel: 5, Major: 10})
	return recent
})
