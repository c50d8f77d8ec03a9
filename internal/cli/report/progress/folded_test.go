package progress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

func TestFoldsKeepParallelJobsApartAndShowLife(t *testing.T) {
	var log strings.Builder
	now := time.Unix(0, 0)
	startFold := func(title string, expanded bool) func() {
		fmt.Fprintf(&log, "{ %s %t\n", title, expanded)
		return func() { log.WriteString("}\n") }
	}
	f := newFolded(screen.New(&log), []string{"a", "b", "c"}, startFold, func() time.Time { return now })
	output := func(name, text string) { f.Handle(job.Output{Job: name, Data: []byte(text)}) }
	advance := func(d time.Duration) {
		now = now.Add(d)
		f.tick()
	}
	expect := func(want string) {
		t.Helper()
		if log.String() != want {
			t.Errorf("got:\n%swant:\n%s", log.String(), want)
		}
		log.Reset()
	}

	for _, name := range []string{"a", "b", "c"} {
		f.Handle(job.Started{Job: name, Steps: []string{"step"}})
		output(name, "one\n")
	}
	advance(time.Second)
	expect("")
	advance(shortWait)
	output("b", "two\n")
	output("a", "two\n")
	expect("{ a false\na | one\na | two\n")
	f.Handle(job.Ended{Outcome: job.Outcome{Name: "b", Status: job.Failed}})
	expect("}\n{ b true\nb | one\nb | two\n}\nb : failed in 0ms\n")
	output("a", "three\n")
	advance(shortWait)
	expect("{ a (continued) false\na | three\n")
	advance(longWait)
	expect("}\n{ c false\nc | one\n")
	advance(longWait)
	expect("still running: a (2m7s), c (2m7s)\n")

	output("a", strings.Repeat("x\n", maxPendingBytes))
	if log.Len() < maxPendingBytes {
		t.Error("a job holds more than its limit")
	}
	log.Reset()
	output("c", "last\n")
	f.Close()
	expect("}\n{ c (continued) false\nc | last\n}\n")
}
