package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// daemonMemory sums a field of /proc/PID/status over the daemon's PID namespace.
func (e *testEnv) daemonMemory(field string) (sum megabytes) {
	namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", e.daemonPID()))
	must(e.t, err)
	line := regexp.MustCompile(field + `:\s*(\d+) kB`)
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if own, _ := os.Readlink(process + "/ns/pid"); own == namespace {
			// A zombie has no such line.
			if match := line.FindStringSubmatch(contentOf(e.t, process+"/status")); match != nil {
				sum += kibibytes(e.t, match[1])
			}
		}
	}
	return sum
}

// BenchmarkIdleDaemon measures the daemon's memory a few seconds after a run.
func BenchmarkIdleDaemon(b *testing.B) {
	env := newTenJobEnv(b)
	env.timeExecuted(peerJobs * peerSteps)
	time.Sleep(5 * time.Second)
	result := underLimit("The idle daemon's resident memory", env.daemonMemory("VmRSS"), 60)
	result.ingot += fmt.Sprintf(" (%s anonymous)", env.daemonMemory("RssAnon"))
	result.print()
}
