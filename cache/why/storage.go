package why

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

const descriptionMediaType = "application/vnd.ingot.description.v1+json"

// storage holds the list of each job's executions, newest first. It ignores errors.
type storage interface {
	// get returns a list that the caller may change.
	get(name string) []execution
	set(name string, list []execution)
	// attach stores the JSON of a Description as the description of an execution.
	attach(entry *execution, description []byte)
	// unsaved returns the JSON of each list that its owner has yet to save, by job.
	unsaved() map[string][]byte
}

// diskStorage is the storage in a home's store. The lists are stored as notes, which are never evicted. The
// descriptions are blobs, which may be evicted.
type diskStorage struct {
	blobs     *cas.Store
	namespace cache.Namespace
	lists     cas.Table[[]execution]
}

func newDiskStorage(blobs *cas.Store, namespace cache.Namespace) diskStorage {
	return diskStorage{blobs: blobs, namespace: namespace, lists: cas.NewNotes[[]execution](blobs, "executions.v1")}
}

func (d diskStorage) get(name string) []execution {
	list, _ := d.lists.Get(d.namespace.Name(name))
	return list
}

func (d diskStorage) set(name string, list []execution) {
	_ = d.lists.Set(d.namespace.Name(name), list)
}

func (d diskStorage) attach(entry *execution, description []byte) {
	entry.Description, _ = d.blobs.Put(descriptionMediaType, description)
}

func (diskStorage) unsaved() map[string][]byte { return nil }

// memoryStorage is the storage of a run on a server, which loads the lists before the run and saves them after it.
// Each list has its descriptions inline.
type memoryStorage struct {
	mu      sync.Mutex
	lists   map[string][]execution
	changed map[string]bool
}

// InMemory returns Executions that are kept in memory. saved holds, by job, what Changed has returned in earlier runs.
func InMemory(blobs *cas.Store, saved map[string][]byte) *Executions {
	memory := &memoryStorage{lists: map[string][]execution{}, changed: map[string]bool{}}
	for name, data := range saved {
		var list []execution
		if json.Unmarshal(data, &list) == nil {
			memory.lists[name] = list
		}
	}
	return &Executions{blobs: blobs, storage: memory}
}

// Changed returns the encoded executions of each job that have changed since InMemory, for the caller to save.
func (x *Executions) Changed() map[string][]byte { return x.storage.unsaved() }

func (m *memoryStorage) get(name string) []execution {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.lists[name])
}

func (m *memoryStorage) set(name string, list []execution) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lists[name] = list
	m.changed[name] = true
}

func (*memoryStorage) attach(entry *execution, description []byte) { entry.Inline = description }

func (m *memoryStorage) unsaved() map[string][]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	encoded := map[string][]byte{}
	for name := range m.changed {
		encoded[name], _ = json.Marshal(m.lists[name])
	}
	return encoded
}
