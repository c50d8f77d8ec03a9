package cachemount

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// writer is a running step's use of one volume. The caller of each method holds the volume's lock.
type writer struct {
	volume    volume
	execution job.Execution
	// began is when the step started, by the clock of the volume's filesystem.
	began time.Time
	// busySince is when the volume was last idle, and is what the step's marker holds. The writes of steps that
	// overlap cannot be told apart, so they are rolled back together.
	busySince time.Time
	// hasSpare is true if the step has an empty folder in place of the data.
	hasSpare bool
	// disturbed is true once another step that uses the data has been cut off.
	disturbed bool
	// stopping is the step's Stopping.
	stopping context.Context
	// left is closed when the step has left the volume.
	left chan struct{}
}

// enter puts the marker of a step that is about to start into the volume. The caller must call leave on the writer.
func (v volume) enter(stopping context.Context, execution job.Execution, hasSpare bool) (*writer, error) {
	if err := os.MkdirAll(v.path(stepcall.VolumeMeta), 0o755); err != nil {
		return nil, err
	}
	marker, err := os.Create(v.markerPath(execution))
	if err != nil {
		return nil, err
	}
	defer marker.Close()
	info, err := marker.Stat()
	if err != nil {
		return nil, err
	}

	entering := &writer{
		volume:    v,
		execution: execution,
		began:     changeTime(info),
		busySince: changeTime(info),
		hasSpare:  hasSpare,
		stopping:  stopping,
		left:      make(chan struct{}),
	}
	for _, other := range v.writers() {
		if !other.hasSpare {
			entering.busySince = other.busySince
		}
	}
	if _, err := marker.WriteString(strconv.FormatInt(entering.busySince.UnixNano(), 10)); err != nil {
		// The step has written nothing, but an empty marker would have all of the data removed.
		return nil, errors.Join(err, v.removeMarker(execution))
	}
	v.manager.addWriter(entering)
	return entering, nil
}

// folder returns the folder that the step sees, as a path inside the volume.
func (w *writer) folder() string {
	if w.hasSpare {
		return sparePrefix + string(w.execution)
	}
	return stepcall.VolumeData
}

// disturbOthers records, in each step that shares the data with this one, that this one has been cut off.
func (w *writer) disturbOthers() {
	if w.hasSpare {
		return
	}
	for _, other := range w.volume.writers() {
		if !other.hasSpare {
			other.disturbed = true
		}
	}
}

// leave ends a step's use of the volume. Unless keep is true, the step's writes are rolled back as soon as no other
// step uses the data.
func (w *writer) leave(keep bool) error {
	defer close(w.left)
	w.volume.manager.removeWriter(w)
	if keep || w.hasSpare {
		if err := w.volume.removeMarker(w.execution); err != nil {
			return err
		}
	}
	_, err := w.volume.rollBack()
	return err
}
