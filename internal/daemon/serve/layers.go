package serve

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/moby/buildkit/executor"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

// listingDelay is ample time for BuildKit to list the filesystem that a process has left.
const listingDelay = time.Hour

// buildLayers knows which generation of a build made which layers. BuildKit
// describes a layer only by its command, so another build's layer with the same
// command may be dropped too, which costs only time.
type buildLayers struct {
	mu sync.Mutex
	// made holds when each RUN last began or ended.
	made map[buildLayer]time.Time
	// dropped holds the time up to which layers of a description, or with a mark, are of no use.
	dropped map[string]time.Time
}

type buildLayer struct {
	generation, description string
}

func newBuildLayers() *buildLayers {
	return &buildLayers{made: map[buildLayer]time.Time{}, dropped: map[string]time.Time{}}
}

// note is told of each process that is no step, at its start and its end.
func (l *buildLayers) note(meta *executor.Meta) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, host := range meta.ExtraHosts {
		l.made[buildLayer{host.Host, stepcall.DescriptionPrefix + strings.Join(meta.Args, " ")}] = time.Now()
	}
}

func (l *buildLayers) drop(generation string) {
	// As the frontend has spelt it.
	generation = strings.ToLower(generation)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped[stepcall.GenerationMark(generation)] = time.Now()
	for layer := range l.made {
		if layer.generation == generation {
			l.dropped[layer.description] = time.Now()
			delete(l.made, layer)
		}
	}
}

func (l *buildLayers) isDropped(description string, created time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return created.Before(l.dropped[description])
}

// forget keeps only what may concern a layer that BuildKit still has. oldest
// holds when the first of those of each description was created.
func (l *buildLayers) forget(oldest map[string]time.Time, now time.Time) {
	gone := func(description string, noted time.Time) bool {
		first, listed := oldest[description]
		if !listed {
			first = now
		}
		return first.Sub(noted) > listingDelay
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.made, func(layer buildLayer, noted time.Time) bool { return gone(layer.description, noted) })
	maps.DeleteFunc(l.dropped, gone)
}
