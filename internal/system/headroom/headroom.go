// Package headroom keeps the garbage collector from running while the heap is
// small, as it would several times before a short command has done anything.
// It imports nothing, so that it is among the first packages to be initialised.
package headroom

// The collector counts the ballast as live. It is never touched, and so takes no memory.
var ballast []byte //nolint:unused // Being there is its use.

func init() { ballast = make([]byte, 12<<20) }

// Drop is for a process that lives long, in which freed pages would pile up below the ballast's mark.
func Drop() { ballast = nil }
