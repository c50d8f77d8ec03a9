// Package shrink gives back the memory that an idle process does not need.
package shrink

import (
	"runtime"
	"runtime/debug"
)

// Now is for a process that is about to wait for long.
func Now() {
	// Pooled buffers outlast one collection.
	runtime.GC()
	debug.FreeOSMemory()
	dropCode()
}
