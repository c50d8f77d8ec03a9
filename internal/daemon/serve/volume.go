package serve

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
	"sync"
	"time"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// volume is the folder behind a cache mount. It holds the folder that steps see,
// and beside it what the daemon knows about that one, so both are evicted together.
//
// A step leaves a mark there before it starts, and only a clean end removes it.
// So whatever cuts a step off, the end of the daemon included, the next user finds
// the mark and takes back what the step wrote.
//
// The caller of each method holds the volume's lock, unless its comment says otherwise.
type volume string

const (
	volumeLedger = "ledger"
	volumeOwner  = "owner"
	// volumeSpare, with an execution after it, is a folder that stands in for the data during that one step.
	volumeSpare = "spare."
)

func (v volume) path(name string) string { return filepath.Join(string(v), name) }

// writer is a running step's use of one volume.
type writer struct {
	volume    volume
	execution job.Execution
	// began is when the step started, by the clock of the volume's filesystem.
	began time.Time
	// busySince is when the volume was last idle. The writes of steps that overlap
	// cannot be told apart, so they are taken back together.
	busySince time.Time
	// hasSpare is true where the step has an empty folder in place of the data.
	hasSpare bool
	// disturbed is true once another step in the volume has been cut off.
	disturbed bool
	// wanted ends when the step's client has cancelled it, or has died.
	wanted context.Context
	// left is closed when the step has left the volume.
	left chan struct{}
}

// writers holds the running steps of each volume.
var writers = struct {
	sync.Mutex
	byVolume map[volume][]*writer
}{byVolume: map[volume][]*writer{}}

// writers needs no lock of the volume.
func (v volume) writers() []*writer {
	writers.Lock()
	defer writers.Unlock()
	return slices.Clone(writers.byVolume[v])
}

// awaitUnwanted waits for the steps that are about to be cut off. What they have half
// written is in the volume until they have stopped. The caller holds no lock.
func (v volume) awaitUnwanted(ctx context.Context) error {
	for _, w := range v.writers() {
		if w.wanted.Err() == nil {
			continue
		}
		select {
		case <-w.left:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// emptyFor empties the volume, unless that has been done for this run.
func (v volume) emptyFor(run string) error {
	last, _ := os.ReadFile(v.path(stepcall.VolumeEmptiedFor))
	if string(last) == run {
		return nil
	}
	for _, name := range []string{stepcall.VolumeData, volumeLedger, volumeOwner, stepcall.VolumeMeta} {
		if err := os.RemoveAll(v.path(name)); err != nil {
			return err
		}
	}
	if err := os.Mkdir(v.path(stepcall.VolumeMeta), 0o755); err != nil {
		return err
	}
	return os.WriteFile(v.path(stepcall.VolumeEmptiedFor), []byte(run), 0o644)
}

// mend takes back the writes of the steps that have left their mark behind. It
// has to wait while other steps are using the data, and is false until then.
func (v volume) mend() (isSound bool, err error) {
	running := v.writers()
	entries, err := os.ReadDir(v.path(stepcall.VolumeMeta))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	var cutOff []string
	since := int64(math.MaxInt64)
	for _, entry := range entries {
		execution, isMark := strings.CutPrefix(stepcall.VolumeMeta+"/"+entry.Name(), stepcall.VolumeWriting)
		isRunning := slices.ContainsFunc(running, func(w *writer) bool { return string(w.execution) == execution })
		if !isMark || isRunning {
			continue
		}
		// A mark that cannot be read gives the time 0, and so has everything taken back.
		text, _ := os.ReadFile(v.path(stepcall.VolumeWriting + execution))
		busySince, _ := strconv.ParseInt(string(text), 10, 64)
		since = min(since, busySince)
		cutOff = append(cutOff, execution)
	}
	if len(cutOff) == 0 {
		return true, nil
	}
	if slices.ContainsFunc(running, func(w *writer) bool { return !w.hasSpare }) {
		return false, nil
	}
	// Once the clock has been set back, no file's time proves that it is older than the step.
	if since > time.Now().UnixNano() {
		since = 0
	}
	if err := removeChanged(v.path(stepcall.VolumeData), time.Unix(0, since)); err != nil {
		return false, err
	}
	for _, execution := range cutOff {
		if err := v.unmark(job.Execution(execution)); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (v volume) unmark(execution job.Execution) error {
	if err := os.RemoveAll(v.path(volumeSpare + string(execution))); err != nil {
		return err
	}
	return os.RemoveAll(v.path(stepcall.VolumeWriting + string(execution)))
}

// enter marks the volume for a step that is about to start. The caller must leave again.
func (v volume) enter(wanted context.Context, execution job.Execution, hasSpare bool) (*writer, error) {
	if err := os.MkdirAll(v.path(stepcall.VolumeMeta), 0o755); err != nil {
		return nil, err
	}
	mark, err := os.Create(v.path(stepcall.VolumeWriting + string(execution)))
	if err != nil {
		return nil, err
	}
	defer mark.Close()
	info, err := mark.Stat()
	if err != nil {
		return nil, err
	}
	w := &writer{volume: v, execution: execution, began: changeTime(info), hasSpare: hasSpare, wanted: wanted}
	w.busySince = w.began
	w.left = make(chan struct{})
	for _, other := range v.writers() {
		if !other.hasSpare {
			w.busySince = other.busySince
		}
	}
	if _, err := mark.WriteString(strconv.FormatInt(w.busySince.UnixNano(), 10)); err != nil {
		// The step has written nothing, but an empty mark would cost all of the data.
		return nil, errors.Join(err, v.unmark(execution))
	}
	writers.Lock()
	defer writers.Unlock()
	writers.byVolume[v] = append(writers.byVolume[v], w)
	return w, nil
}

// folder returns the name in the volume of the folder that the step sees.
func (w *writer) folder() string {
	if w.hasSpare {
		return volumeSpare + string(w.execution)
	}
	return stepcall.VolumeData
}

// disturbOthers tells the steps that share the data with this one that it has been cut off.
func (w *writer) disturbOthers() {
	for _, other := range w.volume.writers() {
		if !w.hasSpare && !other.hasSpare {
			other.disturbed = true
		}
	}
}

// leave ends a step's use of the volume. Unless keep is true, what it wrote is taken back.
func (w *writer) leave(keep bool) error {
	defer close(w.left)
	v := w.volume
	writers.Lock()
	writers.byVolume[v] = slices.DeleteFunc(writers.byVolume[v], func(other *writer) bool { return other == w })
	if len(writers.byVolume[v]) == 0 {
		delete(writers.byVolume, v)
	}
	writers.Unlock()
	if keep || w.hasSpare {
		if err := v.unmark(w.execution); err != nil {
			return err
		}
	}
	_, err := v.mend()
	return err
}

// handOver gives the volume's data to a user, unless that
// user had them last. Root needs no such help.
func (v volume) handOver(uid, gid int) error {
	data := v.path(stepcall.VolumeData)
	if err := os.MkdirAll(data, 0o755); err != nil {
		return err
	}
	owner := strconv.Itoa(uid) + ":" + strconv.Itoa(gid)
	if last, err := os.ReadFile(v.path(volumeOwner)); err == nil && string(last) == owner {
		return nil
	}
	if uid != 0 {
		if err := os.Lchown(data, uid, gid); err != nil {
			return err
		}
		err := walkCache(data, func(folder *os.Root, info fs.FileInfo) error {
			_ = folder.Lchown(info.Name(), uid, gid)
			return nil
		})
		if err != nil {
			return err
		}
		// The filesystem's clock moves in ticks, and these changes must not count as the step's.
		time.Sleep(longestTick)
	}
	return os.WriteFile(v.path(volumeOwner), []byte(owner), 0o600)
}

// longestTick is that of a kernel which counts 100 to the second.
const longestTick = 10 * time.Millisecond
