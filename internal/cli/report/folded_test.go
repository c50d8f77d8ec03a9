package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/job"
)

func TestFoldsKeepParallelJobsApartAndShowLife(t *testing.T) {
	var log strings.Builder
	now := time.Unix(0, 0)
	f := Screen{Writer: &log}.folded([]string{"a", "b", "c"}, func(title string, shown bool) func() {
		fmt.Fprintf(&log, "{ %s %t\n", title, shown)
		return func() { log.WriteString("}\n") }
	}, func() time.Time { return now })
	say := func(name, text string) { f.Handle(job.Output{Job: name, Data: []byte(text)}) }
	pass := func(d time.Duration) {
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
		say(name, "one\n")
	}
	pass(time.Second)
	expect("")
	pass(shortWait)
	say("b", "two\n")
	say("a", "two\n")
	expect("{ a false\na | one\na | two\n")
	f.Handle(job.Ended{Outcome: job.Outcome{Name: "b", Status: job.Failed}})
	expect("}\n{ b true\nb | one\nb | two\n}\nb : failed in 0ms\n")
	say("a", "three\n")
	pass(shortWait)
	expect("{ a (continued) false\na | three\n")
	pass(longWait)
	expect("}\n{ c false\nc | one\n")
	pass(longWait)
	expect("still running: a (2m7s), c (2m7s)\n")

	say("a", strings.Repeat("x\n", maxHeld))
	if log.Len() < maxHeld {
		t.Error("a job holds more than its limit")
	}
	log.Reset()
	say("c", "last\n")
	f.Close()
	expect("}\n{ c (continued) false\nc | last\n}\n")
}
