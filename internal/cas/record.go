package cas

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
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
	if err = errors.Join(err, file.Close()); err == nil {
		err = s.publish(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

const pinVersion = 1

// Pin names blobs that cannot be made again, and so are never evicted.
type Pin struct {
	Version int                  `json:"version"`
	Name    string               `json:"name"`
	Root    ocispec.Descriptor   `json:"root"`
	Blobs   []ocispec.Descriptor `json:"blobs"`
}

func (s *Store) pinPath(name string) string {
	return filepath.Join(s.dir, pinDir, digest.FromString(name).Encoded())
}

// SetPin replaces the pin of that name, once its blobs are safely on disk.
func (s *Store) SetPin(pin Pin) error {
	pin.Version = pinVersion
	data, err := json.Marshal(pin)
	if err != nil {
		return err
	}
	for _, blob := range pin.Blobs {
		if err := syncFile(s.blobPath(blob.Digest)); err != nil {
			return err
		}
	}
	if err := s.writeFile(s.pinPath(pin.Name), data); err != nil {
		return err
	}
	return syncFile(s.pinPath(pin.Name))
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Pin returns the pin of that name, or an error that is fs.ErrNotExist.
func (s *Store) Pin(name string) (Pin, error) {
	return readPin(s.pinPath(name))
}

// Unpin lets a pin's blobs be evicted.
func (s *Store) Unpin(name string) error {
	return os.Remove(s.pinPath(name))
}

// Pins returns all pins by name.
func (s *Store) Pins() ([]Pin, error) {
	files, err := os.ReadDir(filepath.Join(s.dir, pinDir))
	if err != nil {
		return nil, err
	}
	pins := make([]Pin, len(files))
	for i, file := range files {
		if pins[i], err = readPin(filepath.Join(s.dir, pinDir, file.Name())); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(pins, func(a, b Pin) int { return strings.Compare(a.Name, b.Name) })
	return pins, nil
}

func readPin(path string) (Pin, error) {
	var pin Pin
	data, err := os.ReadFile(path)
	if err != nil {
		return pin, err
	}
	if err := json.Unmarshal(data, &pin); err != nil {
		return pin, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if pin.Version > pinVersion {
		return pin, fmt.Errorf("%s needs a newer ingot", path)
	}
	return pin, nil
}
