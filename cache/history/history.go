// Package history keeps a record of each run of a project folder, for the commands that show earlier runs.
// It also makes the IDs of runs.
//
// This package is not stable: only pipeline and job keep their exported names.
package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"
	"github.com/ingot-ci/ingot/job"
)

const (
	recordVersion = 1
	recordSuffix  = ".json"
	// maxRecords is how many records one project folder's history holds.
	maxRecords = 500
)

// Running is the status of a run that has not ended.
const Running job.Status = "running"

// errNoRecord means that a run's record has been removed, or that a power cut has left it incomplete.
var errNoRecord = errors.New("the run has no record")

// Record is what is kept of one run. The logs that it refers to are blobs in the store.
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

// History is the records of the runs in one project folder.
type History struct {
	dir     string
	isAlive func(id string) bool
}

// Open returns the history of the project folder root. The histories of all project folders are below the folder runs.
// A run whose record says Running counts as lost, unless isAlive reports that its command still exists.
func Open(runs, root string, isAlive func(id string) bool) History {
	folder := digest.FromString(root).Encoded()[:32]
	return History{dir: filepath.Join(runs, folder), isAlive: isAlive}
}

// Save writes or replaces a run's record. If the run has ended, Save drops the oldest records beyond the limit.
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

	// A flush would slow every run down, and readers skip a record that a power cut has left incomplete.
	file := atomicfile.File{Path: h.path(record.ID), Mode: 0o600, NoSync: true}
	if err := file.WriteBytes(data); err != nil {
		return err
	}
	if record.Status == Running {
		return nil
	}
	return h.dropOldest()
}

func (h History) dropOldest() error {
	ids, err := h.ids()
	if err != nil || len(ids) <= maxRecords {
		return err
	}
	dropped := ids[maxRecords:]
	for _, id := range dropped {
		_ = os.Remove(h.path(id))
	}
	// If this fails, the order lists runs that are gone, which does no harm.
	_ = h.order().Trim(func(id string) bool { return slices.Contains(dropped, id) })
	return nil
}

func (h History) order() Order {
	return Order(filepath.Join(h.dir, "order"))
}

func (h History) path(id string) string {
	return filepath.Join(h.dir, id+recordSuffix)
}

// ids returns the IDs of all runs that have a record, newest first.
func (h History) ids() ([]string, error) {
	files, err := os.ReadDir(h.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	var ids []string
	for _, file := range files {
		if id, ok := strings.CutSuffix(file.Name(), recordSuffix); ok {
			ids = append(ids, id)
		}
	}
	h.order().Sort(ids)
	return ids, nil
}

// Records yields the records of the runs whose ID contains part, newest first. It skips a record that a power cut has
// left incomplete.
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
			record, err := h.read(id)
			if errors.Is(err, errNoRecord) {
				continue
			}
			if !yield(record, err) {
				return
			}
		}
	}
}

// read returns a run's record. With an error, the record has what could be read of it.
func (h History) read(id string) (Record, error) {
	// A run saves its end before it stops being alive. If the two were checked in the opposite order, a run that ends
	// between the checks would look killed.
	isAlive := h.isAlive(id)
	data, err := os.ReadFile(h.path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, errNoRecord
	}
	if err != nil {
		return Record{}, err
	}
	if !json.Valid(data) {
		return Record{}, errNoRecord
	}

	var record Record
	err = json.Unmarshal(data, &record)
	if record.Version > recordVersion {
		err = fmt.Errorf("the record of run %s needs a newer ingot", id)
	}
	if record.Status == Running && !isAlive {
		record.Status = job.Lost
		record.Error = "the command was killed"
	}
	return record, err
}
