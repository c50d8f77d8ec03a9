package system

import (
	"runtime"
	"runtime/debug"
)

// ReleaseMemory gives the operating system all memory that this process does not use. It is for a process that is
// about to be idle for long.
func ReleaseMemory() {
	// The buffers in a sync.Pool survive one collection, and FreeOSMemory makes only one.
	runtime.GC()
	debug.FreeOSMemory()
}
