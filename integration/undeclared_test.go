package integration

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"
)

func TestAJobThatHasConnectedIsLostWithItsAgent(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	target := newBarrier(fleet.testEnv)
	target.open()
	agent := fleet.startAgent(newMachine(t, "INGOT_HOST_LOOPBACK=true"), "one", "--slots", "2")
	fleet.writePipeline("  deploy: {run: '" + target.command() + "; echo deployed; sleep 7006'}\n" +
		"  fetch: {downloads: host.ingot.internal, run: '" + target.command() + "; echo fetched; sleep 7006'}\n")
	client := fleet.start("run").waitFor("| deployed").waitFor("| fetched")

	agent.kill()
	client.waitFor("fetch: agent one was stopped; it will start again").waitFor("deploy : lost")
	fleet.mustRun("cancel", client.runID())
	client.wait()
}

func TestAConnectionWaitsUntilTheServerKnowsOfIt(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	target := newBarrier(fleet.testEnv)
	target.open()
	fleet.startAgent(newMachine(t, "INGOT_HOST_LOOPBACK=true"), "one")
	// No other process sleeps for just this long, so the test can find this one and end it.
	seconds := strconv.Itoa(8_000_000 + os.Getpid())
	fleet.writePipeline("  deploy: {run: 'sleep " + seconds + " || true; " + target.command() + "'}\n")
	client := fleet.start("run")
	var sleepers []int
	eventually(t, func() error {
		sleepers = processesWith("sleep\x00" + seconds + "\x00")
		if len(sleepers) != 1 {
			return fmt.Errorf("the step has the processes %v", sleepers)
		}
		return nil
	})

	must(t, fleet.process.cmd.Process.Signal(syscall.SIGSTOP))
	resume := func() { _ = fleet.process.cmd.Process.Signal(syscall.SIGCONT) }
	defer resume()
	must(t, syscall.Kill(sleepers[0], syscall.SIGTERM))
	select {
	case <-target.arrivals:
		t.Error("the job has connected while the server was away")
	case <-time.After(3 * time.Second):
	}
	resume()
	client.exits(0)
	target.awaitArrivals(t, 1)
}

func TestAJobThatHasConnectedIsLostWithItsHost(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	target := newBarrier(env)
	target.open()
	host := newTestEnv(t)
	host.writeConfig("host-loopback: true\n")
	hostCerts, clientCerts := host.makeCerts("127.0.0.1")
	address, _ := host.serve("127.0.0.1:0", hostCerts)
	const hosts = "hosts: [{name: far, address: %q, tls: %q}, {address: local}]\n"
	env.writeConfig(fmt.Sprintf(hosts, address, clientCerts))
	env.writePipeline("  deploy: {run: '" + target.command() + "; echo deployed; sleep 7006'}\n")
	run := env.start("run").waitFor("on far").waitFor("| deployed")

	must(t, syscall.Kill(host.daemonPID(), syscall.SIGKILL))
	run.waitFor("is not run again on another host").exits(3)
	if len(target.arrivals) != 1 {
		t.Errorf("the job has deployed %d times", len(target.arrivals))
	}
}
