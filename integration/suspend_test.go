package integration

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
)

// suspend does to a run what Ctrl-Z does.
func (p *process) suspend() *process {
	must(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	return p
}

// resume lets a suspended run go on.
func (p *process) resume() *process {
	must(p.t, p.cmd.Process.Signal(syscall.SIGCONT))
	return p
}

func TestASuspendedRunDoesNotHoldUpItsStep(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	// As make does, the step takes a target that is there for a whole one.
	env.writePipeline(`  app:
    caches: {obj: /obj}
    run: '[ ! -e /obj/app ] || { echo found $(cat /obj/app); exit 1; }; echo half > /obj/app; ` + barrier.command() + `'
`)
	first := env.start("run")
	barrier.awaitArrivals(t, 1)
	second := env.start("run").waitFor(fmt.Sprintf("(process %d)", first.cmd.Process.Pid))
	first.suspend()
	second.waitFor("a run that is suspended")
	barrier.awaitArrivals(t, 2)
	barrier.open()
	first.resume().exits(0)
	second.exits(0)
}

func TestARunWhoseOutputIsNotReadDoesNotHoldUpItsStep(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline("  noisy: {run: seq 1000000}\n")
	unread, output, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	cmd := env.command("run")
	cmd.Stderr = output
	first := startProcess(t, cmd)
	must(t, output.Close())
	// Only the step prints that much, so it has started.
	_, err = io.CopyN(io.Discard, unread, 10_000)
	must(t, err)

	env.mustRun("run", "--progress", "quiet")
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
			env := newTestEnv(t)
			barrier := newBarrier(env)
			env.writePipeline("  deploy: {reuse: false, " + keys + ", run: '" + barrier.command() + "'}\n")
			first := env.start("run")
			barrier.awaitArrivals(t, 1)
			first.suspend()
			second := env.start("run").waitFor(subject + ": job deploy of run ")
			second.waitFor(fmt.Sprintf("(process %d), which is suspended", first.cmd.Process.Pid))
			if len(barrier.arrivals) > 1 {
				t.Error("the second run has not waited")
			}
			barrier.open()
			first.resume().exits(0)
			second.exits(0)
		})
	}
}
