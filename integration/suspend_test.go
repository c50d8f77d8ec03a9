package integration

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
)

// suspend does to a run what Ctrl-Z does.
func (r *running) suspend() *running {
	must(r.t, r.cmd.Process.Signal(syscall.SIGSTOP))
	return r
}

func (r *running) resume() *running {
	must(r.t, r.cmd.Process.Signal(syscall.SIGCONT))
	return r
}

func TestASuspendedRunDoesNotHoldUpItsStep(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	// As make does, the step takes a target that is there for a whole one.
	s.pipeline(`  app:
    caches: {obj: /obj}
    run: '[ ! -e /obj/app ] || { echo found $(cat /obj/app); exit 1; }; echo half > /obj/app; ` + g.command() + `'
`)
	first := s.start("run")
	g.awaitArrivals(t, 1)
	second := s.start("run").says(fmt.Sprintf("(process %d)", first.cmd.Process.Pid))
	first.suspend()
	second.says("a run that is suspended")
	g.awaitArrivals(t, 2)
	g.open()
	first.resume().exits(0)
	second.exits(0)
}

func TestARunWhoseOutputIsNotReadDoesNotHoldUpItsStep(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline("  noisy: {run: seq 1000000}\n")
	unread, output, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	cmd := s.command("run")
	cmd.Stderr = output
	first := launch(t, cmd)
	must(t, output.Close())
	// That much comes only from the step.
	_, err = io.CopyN(io.Discard, unread, 10_000)
	must(t, err)

	s.ok("run", "--progress", "quiet")
	_, err = io.Copy(io.Discard, unread)
	must(t, err)
	first.exits(0)
}

func TestARunSaysWhoHoldsWhatItMustWaitFor(t *testing.T) {
	t.Parallel()
	for subject, keys := range map[string]string{
		`the locked cache "db", which another job has`: "caches: {db: {path: /db, sharing: locked}}",
		`the concurrency group "live"`:                 "concurrency: live",
	} {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			g := newGate(s)
			s.pipeline("  deploy: {reuse: false, " + keys + ", run: '" + g.command() + "'}\n")
			first := s.start("run")
			g.awaitArrivals(t, 1)
			first.suspend()
			second := s.start("run").says(subject + ": job deploy of run ")
			second.says(fmt.Sprintf("(process %d), which is suspended", first.cmd.Process.Pid))
			if len(g.arrivals) > 1 {
				t.Error("the second run has not waited")
			}
			g.open()
			first.resume().exits(0)
			second.exits(0)
		})
	}
}
