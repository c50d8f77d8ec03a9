package why

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// memory holds the pages of a Notebook that its owner stores. Each page has its descriptions in it.
type memory struct {
	mu      sync.Mutex
	pages   map[string][]execution
	changed map[string]bool
}

// InMemory returns a notebook that starts with some pages from Changed, by job.
func InMemory(blobs *cas.Store, pages map[string][]byte) *Executions {
	m := &memory{pages: map[string][]execution{}, changed: map[string]bool{}}
	for name, page := range pages {
		var list []execution
		if json.Unmarshal(page, &list) == nil {
			m.pages[name] = list
		}
	}
	return &Executions{blobs: blobs, memory: m}
}

func (m *memory) get(name string) []execution {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.pages[name])
}

func (m *memory) set(name string, list []execution) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pages[name] = list
	m.changed[name] = true
}

// Changed returns the pages that a notebook InMemory has had written.
func (n *Executions) Changed() map[string][]byte {
	n.memory.mu.Lock()
	defer n.memory.mu.Unlock()
	pages := map[string][]byte{}
	for name := range n.memory.changed {
		pages[name], _ = json.Marshal(n.memory.pages[name])
	}
	return pages
}
