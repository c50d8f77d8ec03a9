//go:build unix

package proctree

import "syscall"

// exitCode returns the code that a shell would report for a process that has ended.
func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return signalCodeBase + int(status.Signal())
	}
	return status.ExitStatus()
}
