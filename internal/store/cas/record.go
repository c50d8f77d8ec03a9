package cas

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
)

// Record is a named file, which is evicted like a blob.
type Record struct {
	store *Store
	path  string
}

// Record returns a record of a kind, such as "results.v1", whose name includes the version of its format.
func (s *Store) Record(kind, key string) Record {
	return s.record(recordDir, kind, key)
}

func (s *Store) record(dir, kind, key string) Record {
	return Record{store: s, path: filepath.Join(s.dir, dir, kind+"."+digest.FromString(key).Encoded())}
}

// Read counts as a use of the record.
func (r Record) Read() (data []byte, found bool) {
	data, err := os.ReadFile(r.path)
	return data, err == nil && r.store.touch(r.path) == nil
}

// Write replaces the record.
func (r Record) Write(data []byte) error { return r.store.writeFile(r.path, data) }

// Table is the JSON records of one kind.
type Table[T any] struct {
	store     *Store
	dir, kind string
}

// NewTable returns the table of a kind of Record.
func NewTable[T any](store *Store, kind string) Table[T] {
	return Table[T]{store: store, dir: recordDir, kind: kind}
}

// NewNotes returns a table of small records that outlast eviction, and go only
// once they have not been used for a year.
func NewNotes[T any](store *Store, kind string) Table[T] {
	return Table[T]{store: store, dir: noteDir, kind: kind}
}

// Get returns a record, and counts as a use of it. A damaged record is absent.
func (t Table[T]) Get(key string) (T, bool) {
	var record, none T
	if data, found := t.store.record(t.dir, t.kind, key).Read(); !found || json.Unmarshal(data, &record) != nil {
		return none, false
	}
	return record, true
}

// Set replaces a record.
func (t Table[T]) Set(key string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return t.store.record(t.dir, t.kind, key).Write(data)
}

func (s *Store) writeFile(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Join(s.dir, tempDir), "")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = s.publish(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
