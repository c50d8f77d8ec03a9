package steps

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/moby/buildkit/executor"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

// buildLayers knows which generation of an image build has made which layers. BuildKit describes a layer only by its
// command, so dropping a generation may also drop another build's layer of that command, which costs only time.
type buildLayers struct {
	mu sync.Mutex
	// made holds when each RUN instruction last began or ended.
	made map[buildLayer]time.Time
	// dropped holds, for a description or a mark, the time before which layers with it are of no use.
	dropped map[string]time.Time
}

// buildLayer identifies the layers that one RUN instruction has made in one generation.
type buildLayer struct {
	generation  string
	description string
}

func newBuildLayers() *buildLayers {
	return &buildLayers{made: map[buildLayer]time.Time{}, dropped: map[string]time.Time{}}
}

// record is called at the start and at the end of each process that is not a step. The RUN instructions of a build
// have their generation as the name of an extra host.
func (l *buildLayers) record(meta *executor.Meta) {
	description := stepcall.DescriptionPrefix + strings.Join(meta.Args, " ")
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, host := range meta.ExtraHosts {
		l.made[buildLayer{generation: host.Host, description: description}] = time.Now()
	}
}

// drop makes all present layers of a generation useless: those of its RUN instructions, and those with its mark.
func (l *buildLayers) drop(generation string) {
	// The Dockerfile frontend puts the names of extra hosts in lower case.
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

// isDropped reports whether a layer belongs to a dropped generation. It takes the layer's description without its mark,
// or else the mark alone.
func (l *buildLayers) isDropped(description string, created time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return created.Before(l.dropped[description])
}

// forget removes the entries that cannot concern any layer that BuildKit still has. For each description and mark in
// BuildKit's listing, oldest holds when the oldest layer with it was created.
func (l *buildLayers) forget(oldest map[string]time.Time, now time.Time) {
	isObsolete := func(description string, recorded time.Time) bool {
		created, isListed := oldest[description]
		if !isListed {
			created = now
		}
		return created.Sub(recorded) > listingDelay
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.made, func(layer buildLayer, recorded time.Time) bool {
		return isObsolete(layer.description, recorded)
	})
	maps.DeleteFunc(l.dropped, isObsolete)
}
