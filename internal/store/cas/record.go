package cas

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
)

// Record is a small file that is found by a key, and not by its digest. It is evicted like a blob.
type Record struct {
	store *Store
	path  string
}

// Record returns the record that has a key among those of a kind. The kind includes the version of the records'
// format, as in "results.v1".
func (s *Store) Record(kind, key string) Record {
	return s.record(recordDir, kind, key)
}

func (s *Store) record(dir, kind, key string) Record {
	return Record{store: s, path: filepath.Join(s.dir, dir, kind+"."+digest.FromString(key).Encoded())}
}

// Read returns the record's content, and counts as a use of the record.
func (r Record) Read() (data []byte, found bool) {
	data, err := os.ReadFile(r.path)
	if err != nil {
		return nil, false
	}
	return data, r.store.touch(r.path) == nil
}

// Write replaces the record.
func (r Record) Write(data []byte) error { return r.store.writeFile(r.path, data) }

// Table reads and writes the records of one kind as JSON.
type Table[T any] struct {
	store *Store
	dir   string
	kind  string
}

// NewTable returns the table of the records of a kind; see Store.Record.
func NewTable[T any](store *Store, kind string) Table[T] {
	return Table[T]{store: store, dir: recordDir, kind: kind}
}

// NewNotes returns a table of notes. A note is a small record that eviction spares. It is deleted only once it has
// not been used for a year.
func NewNotes[T any](store *Store, kind string) Table[T] {
	return Table[T]{store: store, dir: noteDir, kind: kind}
}

// Get returns a record, and counts as a use of it. A damaged record counts as absent.
func (t Table[T]) Get(key string) (T, bool) {
	var record, none T
	data, found := t.store.record(t.dir, t.kind, key).Read()
	if !found || json.Unmarshal(data, &record) != nil {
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

// writeFile replaces a file of the store. It cannot use package atomicfile, as the rename has to happen under the
// eviction lock.
func (s *Store) writeFile(path string, data []byte) error {
	w, err := s.Create()
	if err != nil {
		return err
	}
	if _, err := w.file.Write(data); err != nil {
		w.Close()
		return err
	}
	if err := w.commitAs(path); err != nil {
		w.Close()
		return err
	}
	return nil
}
