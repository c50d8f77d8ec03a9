package server

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	continuity "github.com/containerd/continuity/fs"
	"github.com/moby/buildkit/executor"
	"github.com/moby/buildkit/executor/oci"
	"github.com/moby/locker"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/mtimes"
	"github.com/ingot-ci/ingot/internal/stepcall"
	"github.com/ingot-ci/ingot/pipeline"
)

// A cache's volume holds the folder that steps see, and beside it what the
// daemon knows about that folder. Both are evicted together.
const (
	volumeData   = stepcall.VolumeData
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
	var held []func()
	release := func() {
		for _, release := range held {
			release()
		}
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	var volumes []string
	for i, m := range c.mounts {
		if slices.Contains(request.Caches, m.Dest) {
			volume, err := folderOf(ctx, m, &held)
			if err != nil {
				return nil, err
			}
			volumes, c.mounts[i].Selector = append(volumes, volume), volumeData
		}
	}
	if len(volumes) == 0 {
		return release, nil
	}
	root, err := folderOf(ctx, c.root, &held)
	if err != nil {
		return nil, err
	}
	slices.Sort(volumes)
	visit, err := beginVisit(ctx, root, volumes, request, c.process.Meta.User)
	return func() {
		defer release()
		defer lockVolumes(volumes)()
		// The step may have replaced the workspace with a link.
		workspace, err := continuity.RootPath(root, pipeline.Workspace)
		if err == nil {
			err = visit.End(context.WithoutCancel(ctx), workspace)
		}
		// Without a ledger, nothing in the mount passes for fresh.
		for _, volume := range volumes {
			if err != nil {
				_ = os.Remove(filepath.Join(volume, volumeLedger))
			}
		}
	}, err
}

func beginVisit(ctx context.Context, root string, volumes []string, request daemon.WatchRequest, user string) (*mtimes.Visit, error) {
	defer lockVolumes(volumes)()
	uid, gid, _, err := oci.GetUser(root, user)
	if err != nil {
		return nil, err
	}
	workspace, err := continuity.RootPath(root, pipeline.Workspace)
	if err != nil {
		return nil, err
	}
	exposed := request.Exposed || slices.ContainsFunc(volumes, func(volume string) bool {
		_, err := os.Stat(filepath.Join(volume, stepcall.VolumeExposed))
		return err == nil
	})
	mounts := make([]mtimes.Mount, len(volumes))
	for i, volume := range volumes {
		if mark := filepath.Join(volume, stepcall.VolumeExposed); exposed {
			if err := cmp.Or(os.MkdirAll(filepath.Dir(mark), 0o755), os.WriteFile(mark, nil, 0o644)); err != nil {
				return nil, err
			}
		}
		mounts[i] = mtimes.Mount{Data: filepath.Join(volume, volumeData), Ledger: filepath.Join(volume, volumeLedger)}
		if err := handOver(volume, int(uid), int(gid)); err != nil {
			return nil, err
		}
	}
	return mtimes.Begin(ctx, workspace, mtimes.Step{Name: request.Step, Image: request.Image}, mounts)
}

// folderOf returns a writable mount as a folder, until the function that it
// adds to held is called. BuildKit mounts an overlay once, and binds it for all.
func folderOf(ctx context.Context, m executor.Mount, held *[]func()) (string, error) {
	mountable, err := m.Src.Mount(ctx, false)
	if err != nil {
		return "", err
	}
	mounts, release, err := mountable.Mount()
	if err != nil {
		return "", err
	}
	if release != nil {
		*held = append(*held, func() { _ = release() })
	}
	if len(mounts) != 1 || !strings.HasSuffix(mounts[0].Type, "bind") {
		return "", fmt.Errorf("the mount at %s is not a plain folder", cmp.Or(m.Dest, "/"))
	}
	return mounts[0].Source, nil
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
