package cachemount

import (
	"context"
	"log/slog"
	"os"
	"slices"

	continuity "github.com/containerd/continuity/fs"
	"github.com/moby/buildkit/executor/oci"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/mtimes"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/pipeline"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// Step is a step that is about to run with cache mounts.
type Step struct {
	Request daemon.WatchRequest
	// Root is the daemon's path of the step's root filesystem.
	Root string
	// User is the step's user, as a name or a number.
	User   string
	Mounts []Mount
	// Stopping ends once the step is sure to be cut off, as its client has cancelled it or has died.
	Stopping context.Context
}

// Mount is one cache mount of a step.
type Mount struct {
	// Path is where the step sees the cache mount.
	Path string
	// Volume is the daemon's path of the folder that BuildKit keeps for the cache mount.
	Volume string
}

// Use is one step's use of its cache mounts, from Begin to End.
type Use struct {
	manager *Manager
	step    Step
	// writers has one item for each of the step's mounts, in their order.
	writers []*writer
	mtimes  *mtimes.Use
	// inventories holds what each watched cache mount held when the step began, by the mount's index.
	inventories map[int]inventory
}

// Begin makes each of a step's cache mounts sound and writable for the step's user, and gives the workspace's files
// mtimes that show which of them have changed since the mounts' content was built. Unless Begin fails, the caller must
// call End when the step has ended.
func (m *Manager) Begin(ctx context.Context, step Step) (*Use, error) {
	for _, mount := range step.Mounts {
		if err := m.volumeAt(mount.Volume).awaitStoppingSteps(ctx); err != nil {
			return nil, err
		}
	}
	if err := m.addToIndex(step.Mounts); err != nil {
		return nil, err
	}

	unlock := m.lockVolumes(step.Mounts)
	defer unlock()
	use := &Use{manager: m, step: step}
	if err := use.prepare(ctx); err != nil {
		// The step has written nothing, so there is nothing to roll back.
		for _, writer := range use.writers {
			_ = writer.leave(true)
		}
		return nil, err
	}
	return use, nil
}

// Folder returns the folder to mount for the step's i-th cache mount, as a path inside the mount's volume.
func (u *Use) Folder(i int) string {
	return u.writers[i].folder()
}

func (u *Use) prepare(ctx context.Context) error {
	uid, gid, _, err := oci.GetUser(u.step.Root, u.step.User)
	if err != nil {
		return err
	}
	for _, mount := range u.step.Mounts {
		if err := u.enter(u.manager.volumeAt(mount.Volume), int(uid), int(gid)); err != nil {
			return err
		}
	}
	if err := u.markExposed(); err != nil {
		return err
	}
	if u.step.Request.WatchCaches {
		u.takeInventories()
	}
	return u.setMtimes(ctx)
}

// takeInventories lists the step's cache mounts. A cache mount that cannot be listed is never reported as intact.
func (u *Use) takeInventories() {
	u.inventories = map[int]inventory{}
	for i, writer := range u.writers {
		if files, err := takeInventory(writer.volume.path(writer.folder())); err == nil {
			u.inventories[i] = files
		}
	}
}

// isIntact reports whether the step's i-th cache mount is watched, and still has all that it had before the step.
func (u *Use) isIntact(i int) bool {
	before, isWatched := u.inventories[i]
	if !isWatched {
		return false
	}
	writer := u.writers[i]
	after, err := takeInventory(writer.volume.path(writer.folder()))
	return err == nil && before.isIntactIn(after)
}

// enter prepares a volume for the step's user, and adds the step to the volume's writers.
func (u *Use) enter(volume volume, uid, gid int) error {
	request := u.step.Request
	if request.ColdRun != "" {
		if err := volume.emptyOnceFor(request.ColdRun); err != nil {
			return err
		}
	}
	isSound, err := volume.rollBack()
	if err != nil {
		return err
	}
	if isSound {
		if err := volume.chownData(uid, gid); err != nil {
			return err
		}
	}

	// While the data holds half-written files that cannot be removed yet, the step gets an empty spare folder.
	writer, err := volume.enter(u.step.Stopping, request.Execution, !isSound)
	if err != nil {
		return err
	}
	u.writers = append(u.writers, writer)
	if !writer.hasSpare {
		return nil
	}
	spare := volume.path(writer.folder())
	if err := os.Mkdir(spare, 0o755); err != nil {
		return err
	}
	return os.Chown(spare, uid, gid)
}

// markExposed keeps the step's volumes out of the shared cache if the step has a secret, or if it can read a volume
// that a step with a secret has used.
func (u *Use) markExposed() error {
	readsExposed := slices.ContainsFunc(u.writers, func(writer *writer) bool {
		_, err := os.Stat(writer.volume.path(stepcall.VolumeExposed))
		return err == nil
	})
	if !u.step.Request.Exposed && !readsExposed {
		return nil
	}
	for _, writer := range u.writers {
		if err := os.WriteFile(writer.volume.path(stepcall.VolumeExposed), nil, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (u *Use) setMtimes(ctx context.Context) error {
	var mounts []mtimes.Mount
	for _, writer := range u.writers {
		if writer.hasSpare {
			continue
		}
		mounts = append(mounts, mtimes.Mount{
			Data:   writer.volume.path(stepcall.VolumeData),
			Ledger: writer.volume.path(ledgerFile),
		})
	}
	workspace, err := u.workspace()
	if err != nil {
		return err
	}
	request := u.step.Request
	step := mtimes.Step{
		Name:      request.Step,
		Recipe:    request.Recipe,
		Command:   request.Command,
		Variables: request.Variables,
	}
	u.mtimes, err = mtimes.Begin(ctx, workspace, step, mounts)
	return err
}

// workspace returns the daemon's path of the step's workspace. A step may replace the workspace with a link, so the
// path is resolved anew each time, and inside the step's root.
func (u *Use) workspace() (string, error) {
	return continuity.RootPath(u.step.Root, pipeline.Workspace)
}

// End decides what the cache mounts keep of the step's writes, and adds to the exit what the client has to know of
// them. The exit is nil for a step that was killed. openFiles is the content of the step's LeftoversFile.
func (u *Use) End(ctx context.Context, exit *daemon.Exit, openFiles []byte) {
	wasCutOff := exit == nil || exit.CutOff()
	// Looking through the writes may take long, so it happens before the volumes are locked.
	keep := make([]bool, len(u.writers))
	if !wasCutOff {
		leftovers := parseLeftovers(openFiles)
		for i, writer := range u.writers {
			keep[i] = u.vetWrites(writer, u.step.Mounts[i].Path, exit, leftovers)
			if keep[i] && u.isIntact(i) {
				exit.Intact = append(exit.Intact, u.step.Mounts[i].Path)
			}
		}
	}

	unlock := u.manager.lockVolumes(u.step.Mounts)
	defer unlock()
	ledgersErr := u.updateLedgers(context.WithoutCancel(ctx))
	for i, writer := range u.writers {
		if wasCutOff {
			writer.disturbOthers()
		} else {
			exit.Disturbed = exit.Disturbed || writer.disturbed
			exit.Spared = exit.Spared || writer.hasSpare
		}
		if ledgersErr != nil {
			// Without a ledger, all that the cache mount holds counts as outdated.
			_ = os.Remove(writer.volume.path(ledgerFile))
		}
		if err := writer.leave(keep[i]); err != nil {
			// The step's marker stays, so the next step tries the rollback again.
			slog.Warn("cannot mend a cache mount", "path", u.step.Mounts[i].Path, "error", err)
		}
	}
}

func (u *Use) updateLedgers(ctx context.Context) error {
	workspace, err := u.workspace()
	if err != nil {
		return err
	}
	return u.mtimes.End(ctx, workspace)
}

// vetWrites reports whether a cache mount may keep the writes of a step that has exited by itself. In case of doubt,
// it may not. vetWrites removes or backdates what may be unfinished, and adds a mount with a secret to exit.Leaked.
func (u *Use) vetWrites(writer *writer, mountPath string, exit *daemon.Exit, leftovers leftovers) (keep bool) {
	folder := writer.volume.path(writer.folder())
	if secrets := u.step.Request.Secrets; len(secrets) > 0 {
		found, err := changesContain(folder, writer.began, secret.ForCacheMounts(secrets))
		if found {
			exit.Leaked = append(exit.Leaked, mountPath)
		}
		if found || err != nil {
			return false
		}
	}
	if leftovers.exist {
		if err := leftovers.removeUnfinished(folder, mountPath); err != nil {
			return false
		}
	}

	// A file must not look like finished output if a failed step wrote it, a user built it by hand in a shell, or a
	// background process was still writing it.
	if exit.Code != 0 || u.step.Request.Interactive || leftovers.exist {
		return backdateChanged(folder, writer.began) == nil
	}
	return true
}
