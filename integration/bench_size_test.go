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
func (s *site) daemonMemory(field string) (sum megabytes) {
	namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", s.daemonPID()))
	must(s.t, err)
	line := regexp.MustCompile(field + `:\s*(\d+) kB`)
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if own, _ := os.Readlink(process + "/ns/pid"); own == namespace {
			// A zombie has no such line.
			if match := line.FindStringSubmatch(contentOf(s.t, process+"/status")); match != nil {
				sum += kibibytes(s.t, match[1])
			}
		}
	}
	return sum
}

func BenchmarkIdleDaemon(b *testing.B) {
	s := newTenJobSite(b)
	s.timeExecuted(peerJobs * peerSteps)
	time.Sleep(5 * time.Second)
	r := under("The idle daemon's resident memory", s.daemonMemory("VmRSS"), 60)
	r.ingot += fmt.Sprintf(" (%s anonymous)", s.daemonMemory("RssAnon"))
	r.print()
}
