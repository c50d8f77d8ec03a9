//go:build !linux

package proctree

// Guard does nothing on systems other than Linux. There, Run itself keeps its processes from outliving a caller
// that is killed.
func Guard() (code int, done bool, err error) { return 0, false, nil }
