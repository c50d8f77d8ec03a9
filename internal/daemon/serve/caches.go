package serve

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	continuity "github.com/containerd/continuity/fs"
	"github.com/moby/buildkit/executor"
	"github.com/moby/buildkit/executor/oci"
	"github.com/moby/locker"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/mtimes"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/pipeline"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// volumeLocks orders the steps that enter or leave one volume at the same time.
var volumeLocks = locker.New()

// lockVolumes takes the locks in one order, so that two steps never wait for each other.
func lockVolumes(volumes []volume) (unlock func()) {
	sorted := slices.Sorted(slices.Values(volumes))
	for _, v := range sorted {
		volumeLocks.Lock(string(v))
	}
	return func() {
		for _, v := range sorted {
			_ = volumeLocks.Unlock(string(v))
		}
	}
}

// stepCaches is the cache mounts of a step that is running.
type stepCaches struct {
	request daemon.WatchRequest
	// mounts, volumes and writers each have one item for each cache, in one order.
	mounts  []*executor.Mount
	volumes []volume
	writers []*writer
	// root is the step's filesystem.
	root  string
	visit *mtimes.Use
	held  []func()
}

// prepareCaches makes each of a step's cache mounts sound and writable for its
// user, and gives the workspace's files mtimes that are truthful for those mounts.
// Unless it fails, the caller calls finish when the step has ended.
func prepareCaches(ctx context.Context, list volumeList, w *watcher, c *container) (*stepCaches, error) {
	s := &stepCaches{request: w.request}
	if err := s.open(ctx, c); err != nil {
		s.release()
		return nil, err
	}
	if len(s.volumes) == 0 {
		return s, nil
	}
	if err := list.add(s.volumes); err != nil {
		s.release()
		return nil, err
	}
	defer lockVolumes(s.volumes)()
	if err := s.enter(ctx, w.wanted, c.process.Meta.User); err != nil {
		for _, entered := range s.writers {
			_ = entered.leave(true)
		}
		s.release()
		return nil, err
	}
	return s, nil
}

func (s *stepCaches) open(ctx context.Context, c *container) (err error) {
	for i, m := range c.mounts {
		if !slices.Contains(s.request.Caches, m.Dest) {
			continue
		}
		folder, err := folderOf(ctx, m, &s.held)
		if err != nil {
			return err
		}
		if err := volume(folder).awaitUnwanted(ctx); err != nil {
			return err
		}
		s.mounts = append(s.mounts, &c.mounts[i])
		s.volumes = append(s.volumes, volume(folder))
	}
	if len(s.volumes) > 0 {
		s.root, err = folderOf(ctx, c.root, &s.held)
	}
	return err
}

func (s *stepCaches) release() {
	for _, release := range s.held {
		release()
	}
}

func (s *stepCaches) enter(ctx, wanted context.Context, user string) error {
	uid, gid, _, err := oci.GetUser(s.root, user)
	if err != nil {
		return err
	}
	var ledgers []mtimes.Mount
	for i, v := range s.volumes {
		entered, err := s.enterVolume(wanted, v, int(uid), int(gid))
		if err != nil {
			return err
		}
		s.writers = append(s.writers, entered)
		s.mounts[i].Selector = entered.folder()
		if entered.hasSpare {
			spare := v.path(entered.folder())
			if err := os.Mkdir(spare, 0o755); err != nil {
				return err
			}
			if err := os.Chown(spare, int(uid), int(gid)); err != nil {
				return err
			}
		} else {
			ledgers = append(ledgers, mtimes.Mount{Data: v.path(stepcall.VolumeData), Ledger: v.path(volumeLedger)})
		}
	}
	if err := s.markExposed(); err != nil {
		return err
	}
	workspace, err := continuity.RootPath(s.root, pipeline.Workspace)
	if err != nil {
		return err
	}
	step := mtimes.Step{Name: s.request.Step, Recipe: s.request.Recipe, Variables: s.request.Variables}
	s.visit, err = mtimes.Begin(ctx, workspace, step, ledgers)
	return err
}

func (s *stepCaches) enterVolume(wanted context.Context, v volume, uid, gid int) (*writer, error) {
	if s.request.ColdRun != "" {
		if err := v.emptyFor(s.request.ColdRun); err != nil {
			return nil, err
		}
	}
	isSound, err := v.mend()
	if err != nil {
		return nil, err
	}
	if isSound {
		if err := v.handOver(uid, gid); err != nil {
			return nil, err
		}
	}
	return v.enter(wanted, s.request.Execution, !isSound)
}

// markExposed keeps the volumes out of the shared cache if the step has a secret, or can read a volume that one has used.
func (s *stepCaches) markExposed() error {
	isMarked := func(v volume) bool {
		_, err := os.Stat(v.path(stepcall.VolumeExposed))
		return err == nil
	}
	if !s.request.Exposed && !slices.ContainsFunc(s.volumes, isMarked) {
		return nil
	}
	for _, v := range s.volumes {
		if err := os.WriteFile(v.path(stepcall.VolumeExposed), nil, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// finish decides what the caches keep of a step's writes. exit is nil for a step that was killed.
func (s *stepCaches) finish(ctx context.Context, exit *daemon.Exit, left leftovers) {
	defer s.release()
	if len(s.volumes) == 0 {
		return
	}
	keeps := make([]bool, len(s.writers))
	for i := range s.writers {
		keeps[i] = s.mayKeep(i, exit, left)
	}
	defer lockVolumes(s.volumes)()
	// The step may have replaced the workspace with a link.
	workspace, err := continuity.RootPath(s.root, pipeline.Workspace)
	if err == nil {
		err = s.visit.End(context.WithoutCancel(ctx), workspace)
	}
	for i, w := range s.writers {
		if exit == nil || exit.CutOff() {
			w.disturbOthers()
		} else {
			exit.Disturbed = exit.Disturbed || w.disturbed
			exit.Spared = exit.Spared || w.hasSpare
		}
		// Without a ledger, nothing in the mount passes for fresh.
		if err != nil {
			_ = os.Remove(w.volume.path(volumeLedger))
		}
		// The mark then stays, and the next step tries again.
		if err := w.leave(keeps[i]); err != nil {
			slog.Warn("cannot mend a cache mount", "path", s.mounts[i].Dest, "error", err)
		}
	}
}

// mayKeep is false in case of doubt. It adds a cache that holds a secret to the exit.
func (s *stepCaches) mayKeep(i int, exit *daemon.Exit, left leftovers) bool {
	if exit == nil || exit.CutOff() {
		return false
	}
	w := s.writers[i]
	folder := w.volume.path(w.folder())
	if len(s.request.Secrets) > 0 {
		found, err := changedHold(folder, w.began, secret.InCache(s.request.Secrets))
		if found {
			exit.Leaked = append(exit.Leaked, s.mounts[i].Dest)
		}
		if found || err != nil {
			return false
		}
	}
	if left.exist && left.removeUnfinished(folder, s.mounts[i].Dest) != nil {
		return false
	}
	// What was built by hand in a shell must not pass for a step's output either, nor what a background process had begun.
	isTrusted := exit.Code == 0 && !s.request.Interactive && !left.exist
	return isTrusted || backdateChanged(folder, w.began) == nil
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
