package cachemount

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// These are the paths inside a volume that only the daemon uses. Package stepcall has the others.
const (
	// ledgerFile holds the ledger of package mtimes.
	ledgerFile = "ledger"
	// ownerFile holds the UID:GID that last became the owner of the data.
	ownerFile = "owner"
	// sparePrefix, followed by an execution, is an empty folder that stands in for the data during that one step.
	sparePrefix = "spare."
)

// longestTick is the coarsest step of the clock that gives files their times. Linux ticks at least 100 times a
// second.
const longestTick = 10 * time.Millisecond

// volume is the folder that BuildKit keeps for a cache mount. It holds the data that steps see, and beside the data
// what the daemon knows about it, so that both are evicted together.
//
// A step puts a marker file into the volume before it starts, and only a clean end removes the marker. So whatever
// cuts a step off, even the death of the daemon, the volume's next user finds the marker and rolls back the step's
// writes.
//
// The caller of each method holds the volume's lock, unless the method's comment says otherwise.
type volume struct {
	dir     string
	manager *Manager
}

func (v volume) path(name string) string {
	return filepath.Join(v.dir, name)
}

func (v volume) markerPath(execution job.Execution) string {
	return v.path(stepcall.VolumeWriting + string(execution))
}

// writers returns the steps that are using the volume. The caller need not hold the volume's lock.
func (v volume) writers() []*writer {
	return v.manager.writersOf(v.dir)
}

// awaitStoppingSteps waits for the steps that are being cut off to leave the volume. What they have half written
// cannot be rolled back until then. The caller must not hold the volume's lock.
func (v volume) awaitStoppingSteps(ctx context.Context) error {
	for _, writer := range v.writers() {
		if writer.stopping.Err() == nil {
			continue
		}
		select {
		case <-writer.left:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// emptyOnceFor empties the volume for a cold run, unless an earlier step of the run has done so.
func (v volume) emptyOnceFor(run string) error {
	lastRun, _ := os.ReadFile(v.path(stepcall.VolumeEmptiedFor))
	if string(lastRun) == run {
		return nil
	}
	for _, name := range []string{stepcall.VolumeData, ledgerFile, ownerFile, stepcall.VolumeMeta} {
		if err := os.RemoveAll(v.path(name)); err != nil {
			return err
		}
	}
	if err := os.Mkdir(v.path(stepcall.VolumeMeta), 0o755); err != nil {
		return err
	}
	return os.WriteFile(v.path(stepcall.VolumeEmptiedFor), []byte(run), 0o644)
}

// rollBack removes the writes of the steps that have left their marker behind, and reports whether the data is then
// sound. While other steps are using the data, it cannot remove anything, and returns false.
func (v volume) rollBack() (isSound bool, err error) {
	running := v.writers()
	cutOff, err := v.strayMarkers(running)
	if err != nil {
		return false, err
	}
	if len(cutOff) == 0 {
		return true, nil
	}
	if slices.ContainsFunc(running, func(writer *writer) bool { return !writer.hasSpare }) {
		return false, nil
	}

	if err := removeChanged(v.path(stepcall.VolumeData), v.rollBackTime(cutOff)); err != nil {
		return false, err
	}
	for _, execution := range cutOff {
		if err := v.removeMarker(execution); err != nil {
			return false, err
		}
	}
	return true, nil
}

// strayMarkers returns the executions that have a marker in the volume, but are not among the running steps.
func (v volume) strayMarkers(running []*writer) ([]job.Execution, error) {
	entries, err := os.ReadDir(v.path(stepcall.VolumeMeta))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var stray []job.Execution
	for _, entry := range entries {
		name, isMarker := strings.CutPrefix(stepcall.VolumeMeta+"/"+entry.Name(), stepcall.VolumeWriting)
		execution := job.Execution(name)
		isRunning := slices.ContainsFunc(running, func(writer *writer) bool { return writer.execution == execution })
		if isMarker && !isRunning {
			stray = append(stray, execution)
		}
	}
	return stray, nil
}

// rollBackTime returns the earliest time in the markers of the executions. All changes since then must be removed.
func (v volume) rollBackTime(executions []job.Execution) time.Time {
	earliest := int64(math.MaxInt64)
	for _, execution := range executions {
		// A marker that cannot be read gives the time 0, so that everything is removed.
		text, _ := os.ReadFile(v.markerPath(execution))
		busySince, _ := strconv.ParseInt(string(text), 10, 64)
		earliest = min(earliest, busySince)
	}
	// Once the clock has been set back, no file's time proves that the file is older than the step.
	if earliest > time.Now().UnixNano() {
		earliest = 0
	}
	return time.Unix(0, earliest)
}

// removeMarker removes an execution's marker, and its spare folder if it had one.
func (v volume) removeMarker(execution job.Execution) error {
	if err := os.RemoveAll(v.path(sparePrefix + string(execution))); err != nil {
		return err
	}
	return os.RemoveAll(v.markerPath(execution))
}

// chownData creates the volume's data folder if need be, and gives its content to a user, unless that user had it
// last. Root can write in any case, so the owners stay as they are for root.
func (v volume) chownData(uid, gid int) error {
	data := v.path(stepcall.VolumeData)
	if err := os.MkdirAll(data, 0o755); err != nil {
		return err
	}
	owner := strconv.Itoa(uid) + ":" + strconv.Itoa(gid)
	lastOwner, err := os.ReadFile(v.path(ownerFile))
	if err == nil && string(lastOwner) == owner {
		return nil
	}

	if uid != 0 {
		if err := chownTree(data, uid, gid); err != nil {
			return err
		}
		// These changes must not count as the step's, so the step's marker has to get a later time.
		time.Sleep(longestTick)
	}
	return os.WriteFile(v.path(ownerFile), []byte(owner), 0o600)
}

func chownTree(path string, uid, gid int) error {
	if err := os.Lchown(path, uid, gid); err != nil {
		return err
	}
	return walkCache(path, func(folder *os.Root, info fs.FileInfo) error {
		_ = folder.Lchown(info.Name(), uid, gid)
		return nil
	})
}
