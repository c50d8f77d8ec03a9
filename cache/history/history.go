// Package history keeps a record of each run in a folder.
package history

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
)

const (
	recordVersion = 1
	// kept is how many records one folder's history holds.
	kept   = 500
	suffix = ".json"
)

// Running is the status of a run that has not ended.
const Running job.Status = "running"

// Record is one run. Its logs are blobs in the store.
type Record struct {
	Version  int           `json:"version"`
	ID       string        `json:"id"`
	Status   job.Status    `json:"status"`
	Started  time.Time     `json:"started"`
	Duration time.Duration `json:"duration_ns"`
	Jobs     []job.Outcome `json:"jobs"`
	// Error says how the infrastructure failed, for a run that is lost.
	Error string `json:"error,omitempty"`
}

// idTime is how an ID starts, but for the dot, which is a hyphen there.
const idTime = "20060102-150405.000"

// NewID returns a unique name for a run, which starts with the time.
func NewID(now time.Time) string {
	return strings.Replace(now.UTC().Format(idTime), ".", "-", 1) + strings.ToLower(rand.Text()[:5])
}

// NewIDAfter returns an ID that sorts after some others. Where the clock is behind one of them, it counts on from that.
func NewIDAfter(now time.Time, others ...string) string {
	const dot = len("20060102-150405")
	for _, other := range others {
		if len(other) < len(idTime) {
			continue
		}
		taken, err := time.Parse(idTime, other[:dot]+"."+other[dot+1:len(idTime)])
		if next := taken.Add(time.Millisecond); err == nil && next.After(now) {
			now = next
		}
	}
	return NewID(now)
}

var idForm = regexp.MustCompile(`^[0-9a-z-]{1,64}$`)

// IsID reports whether a run's name from elsewhere is safe as that of a record.
func IsID(id string) bool { return idForm.MatchString(id) }

// History is the runs in one project folder.
type History struct {
	dir   string
	alive func(id string) bool
}

// Open returns the history of the project at root. A run that never ended
// counts as lost unless alive says that it is still going.
func Open(runs, root string, alive func(id string) bool) History {
	return History{dir: filepath.Join(runs, digest.FromString(root).Encoded()[:32]), alive: alive}
}

// Save writes or replaces a record, and drops the oldest ones beyond the limit.
func (h History) Save(record Record) error {
	record.Version = recordVersion
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(h.dir, 0o700); err != nil {
		return err
	}
	if err := h.order().Add(record.ID); err != nil {
		return err
	}
	// Only this run writes this record, so the scratch name is free.
	scratch := h.path(record.ID) + ".new"
	defer os.Remove(scratch)
	if err := os.WriteFile(scratch, data, 0o600); err != nil {
		return err
	}
	if err := os.Rename(scratch, h.path(record.ID)); err != nil || record.Status == Running {
		return err
	}
	return h.dropOldest()
}

func (h History) dropOldest() error {
	ids, err := h.ids()
	if err != nil || len(ids) <= kept {
		return err
	}
	dropped := ids[kept:]
	for _, id := range dropped {
		_ = os.Remove(h.path(id))
	}
	// An order that lists too many runs does no harm.
	_ = h.order().Trim(func(id string) bool { return slices.Contains(dropped, id) })
	return nil
}

func (h History) order() Order {
	return Order(filepath.Join(h.dir, "order"))
}

func (h History) path(id string) string {
	return filepath.Join(h.dir, id+suffix)
}

// ids returns the newest first.
func (h History) ids() ([]string, error) {
	files, err := os.ReadDir(h.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, file := range files {
		if id, isRecord := strings.CutSuffix(file.Name(), suffix); isRecord {
			ids = append(ids, id)
		}
	}
	h.order().Sort(ids)
	return ids, err
}

// Records yields the runs whose id contains part, newest first. It passes over
// a record that a power cut left incomplete.
func (h History) Records(part string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		ids, err := h.ids()
		if err != nil {
			yield(Record{}, err)
			return
		}
		for _, id := range ids {
			if !strings.Contains(id, part) {
				continue
			}
			// Asked first, as a run saves its end before it stops being alive.
			alive := h.alive(id)
			var record Record
			data, err := os.ReadFile(h.path(id))
			switch {
			case errors.Is(err, fs.ErrNotExist), err == nil && !json.Valid(data):
				continue
			case err == nil:
				err = json.Unmarshal(data, &record)
			}
			if record.Version > recordVersion {
				err = fmt.Errorf("the record of run %s needs a newer ingot", id)
			}
			if record.Status == Running && !alive {
				record.Status = job.Lost
				record.Error = "the command was killed"
			}
			if !yield(record, err) {
				return
			}
		}
	}
}
