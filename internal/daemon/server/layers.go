package server

import (
	"strings"
	"sync"
	"time"

	"github.com/moby/buildkit/executor"

	"github.com/ingot-ci/ingot/internal/stepcall"
)

// buildLayers knows which generation of a build made which layers. BuildKit
// describes a layer only by its command, so another build's layer with the same
// command may be dropped too, which costs only time.
type buildLayers struct {
	mu sync.Mutex
	// byGeneration holds the descriptions of each generation's RUN layers.
	byGeneration map[string]map[string]bool
	// dropped holds the time up to which layers of a description are of no use.
	dropped map[string]time.Time
}

// note is told of each process that is no step.
func (l *buildLayers) note(meta *executor.Meta) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, host := range meta.ExtraHosts {
		if l.byGeneration == nil {
			l.byGeneration, l.dropped = map[string]map[string]bool{}, map[string]time.Time{}
		}
		if l.byGeneration[host.Host] == nil {
			l.byGeneration[host.Host] = map[string]bool{}
		}
		l.byGeneration[host.Host][stepcall.DescriptionPrefix+strings.Join(meta.Args, " ")] = true
	}
}

func (l *buildLayers) drop(generation string) {
	// As the frontend has spelt it.
	generation = strings.ToLower(generation)
	l.mu.Lock()
	defer l.mu.Unlock()
	for description := range l.byGeneration[generation] {
		l.dropped[description] = time.Now()
	}
	delete(l.byGeneration, generation)
}

func (l *buildLayers) isDropped(description string, created time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return created.Before(l.dropped[description])
}
