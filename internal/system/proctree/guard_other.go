//go:build !linux

package proctree

// Guard does nothing but on Linux. Elsewhere, Run itself keeps its processes
// from outliving a caller that is killed.
func Guard() (code int, done bool, err error) { return 0, false, nil }
