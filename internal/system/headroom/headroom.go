// Package headroom keeps the garbage collector from running while the heap is small. Otherwise the initialisers
// of BuildKit's dependencies set it off several times before a command has done anything, which costs a cached
// run about a seventh of its time (see docs/performance.md).
//
// The package imports nothing, so that it is among the first to be initialised.
package headroom

const ballastSize = 12 << 20

// ballast raises the heap size at which the first collection starts, because the collector counts it as live.
// Nothing touches it, so it takes no memory.
var ballast []byte //nolint:unused // It only has to exist.

func init() {
	ballast = make([]byte, ballastSize)
}

// Drop releases the ballast. A process that lives long calls it, as it would otherwise keep twice the ballast's
// size of garbage in memory.
func Drop() {
	ballast = nil
}
