package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/executor"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve/cachemount"
)

// stepCaches connects a container's cache mounts to package cachemount, which works on plain folders.
type stepCaches struct {
	// use is nil for a step without cache mounts.
	use *cachemount.Use
	// releases holds a function for each of BuildKit's mounts that the daemon has open.
	releases []func() error
}

// openCaches prepares a step's cache mounts, and points each at the folder of its volume that the step may see.
// Unless it fails, the caller must call close when the step has ended.
func openCaches(
	ctx context.Context, manager *cachemount.Manager, ctr *container, client *watcher,
) (*stepCaches, error) {
	caches := &stepCaches{}
	if err := caches.begin(ctx, manager, ctr, client); err != nil {
		caches.release()
		return nil, err
	}
	return caches, nil
}

func (c *stepCaches) begin(ctx context.Context, manager *cachemount.Manager, ctr *container, client *watcher) error {
	step := cachemount.Step{Request: client.request, User: ctr.process.Meta.User, Stopping: client.stopping}
	var containerMounts []*executor.Mount
	for i, mount := range ctr.mounts {
		if !slices.Contains(client.request.Caches, mount.Dest) {
			continue
		}
		volume, err := c.openFolder(ctx, mount)
		if err != nil {
			return err
		}
		step.Mounts = append(step.Mounts, cachemount.Mount{Path: mount.Dest, Volume: volume})
		containerMounts = append(containerMounts, &ctr.mounts[i])
	}
	if len(step.Mounts) == 0 {
		return nil
	}

	var err error
	step.Root, err = c.openFolder(ctx, ctr.root)
	if err != nil {
		return err
	}
	c.use, err = manager.Begin(ctx, step)
	if err != nil {
		return err
	}
	for i, mount := range containerMounts {
		mount.Selector = c.use.Folder(i)
	}
	return nil
}

// openFolder returns the daemon's path of a writable mount, which stays valid until release. BuildKit mounts a
// writable snapshot once, and gives each caller a bind mount of it. So the source of that bind mount is the very
// folder that the container sees.
func (c *stepCaches) openFolder(ctx context.Context, mount executor.Mount) (string, error) {
	mountable, err := mount.Src.Mount(ctx, false)
	if err != nil {
		return "", err
	}
	parts, release, err := mountable.Mount()
	if err != nil {
		return "", err
	}
	if release != nil {
		c.releases = append(c.releases, release)
	}
	if len(parts) != 1 || !strings.HasSuffix(parts[0].Type, "bind") {
		return "", fmt.Errorf("the mount at %s is not a plain folder", cmp.Or(mount.Dest, "/"))
	}
	return parts[0].Source, nil
}

// close ends the step's use of its cache mounts. The arguments are those of cachemount.Use.End.
func (c *stepCaches) close(ctx context.Context, exit *daemon.Exit, openFiles []byte) {
	defer c.release()
	if c.use != nil {
		c.use.End(ctx, exit, openFiles)
	}
}

func (c *stepCaches) release() {
	for _, release := range c.releases {
		_ = release()
	}
}
