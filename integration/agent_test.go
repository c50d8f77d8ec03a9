package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestAgentsShareAMachineAndOneThatDiesLosesOnlySideEffects(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	machine := newMachine(t)
	doomed := fleet.startAgent(machine, "doomed", "--allow-host-jobs")
	requireText(t, machine.start(fleet.agentArgs(machine, "doomed")...).exits(2).stderr.String(), "another --name")
	// No other process sleeps for just this long, so the test can find this one and end it.
	seconds := strconv.Itoa(7_000_000 + os.Getpid())
	sleeper := "sleep\x00" + seconds + "\x00"
	fleet.writePipeline(fmt.Sprintf(`  pure: {run: 'echo waiting; sleep %s || true'}
  deploy: {image: host, run: 'setsid sleep 7004 & echo deploying; sleep 7004'}
`, seconds))
	client := fleet.start("run", "--json").waitFor("| waiting").waitFor("| deploying")
	doomed.kill()
	// The server may give the job to the dead agent before it sees the connection break. The agent then counts as
	// silent, so the message can end in two ways.
	client.waitFor("agent doomed could run it, but it")
	awaitNoProcess(t, sleeper)
	awaitNoProcess(t, "sleep\x007004")

	once := fleet.startAgent(machine, "once", "--ephemeral")
	eventually(t, func() error {
		pids := processesWith(sleeper)
		if len(pids) != 1 {
			return fmt.Errorf("the second attempt has the processes %v", pids)
		}
		return syscall.Kill(pids[0], syscall.SIGTERM)
	})
	requireText(t, client.exits(3).outcomes()+client.stderr.String(), "pure=ran@once deploy=lost@doomed",
		"it may have had side effects", "ingot rerun "+client.runID())
	requireText(t, fleet.mustRun("logs", "deploy")+fleet.mustRun("logs", "pure"), "deploying\nwaiting\nwaiting\n")
	once.exits(0)
	entries, _ := os.ReadDir(filepath.Join(machine.home(), "agents"))
	if len(entries) != 1 ||
		fleet.agentState("once").ID != "" {
		t.Errorf("the ephemeral agent has left %v", entries)
	}

	// The killed agent comes back with its old identity, and needs no token for that.
	id := fleet.agentState("doomed").ID
	back := machine.startService("agent", "--server", fleet.url, "--name", "doomed", "--min-free", "1000PB").
		waitFor("it is online")
	fleet.writePipeline("  other: {run: 'true'}\n")
	fleet.start("run").waitFor("agent doomed could run it, but its disk has less than 1.0 EB free")
	agentLog := filepath.Join(machine.home(), "agents", "doomed", "agent.log")
	requireText(t, fleet.agentState("doomed").ID+contentOf(t, agentLog), id, `"job":"deploy"`)
	fleet.admin("agent", "revoke", "doomed")
	requireText(t, back.exits(2).stderr.String(), "the agent has been revoked")
}

func TestAJobStartsAgainWhenItsAgentsDaemonDies(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	machine := newMachine(t)
	agent := fleet.startAgent(machine, "one")
	fleet.writePipeline("  a: {run: 'echo begun; sleep 7005'}\n")
	client := fleet.start("run").waitFor("| begun")
	machine.mustRun("daemon", "stop")
	agent.waitFor("it has just broken down, and rests")
	client.waitFor("the daemon stopped during the run; it will start again")
	eventually(t, func() error {
		if display := client.stderr.String(); strings.Count(display, "| begun") < 2 {
			return fmt.Errorf("it has not begun again:\n%s", display)
		}
		return nil
	})
	fleet.mustRun("cancel", client.runID())
	client.exits(130)
}

func TestADrainedAgentFinishesItsJobs(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	machine := newMachine(t)
	fleet.writePipeline(fmt.Sprintf(`  a: {image: host, run: 'echo begun; until rm %s/gate 2>/dev/null; do sleep 0.05; done'}
  b: {image: host, needs: a, run: 'true'}
`, fleet.dir))
	for _, drain := range []func(*process){
		func(agent *process) { must(t, agent.cmd.Process.Signal(syscall.SIGTERM)) },
		func(*process) { fleet.admin("agent", "drain", "one") },
	} {
		agent := fleet.startAgent(machine, "one", "--allow-host-jobs")
		client := fleet.start("run").waitFor("| begun")
		drain(agent)
		agent.waitFor("it is draining")
		fleet.write("../gate", "")
		agent.exits(0)
		client.waitFor("a : passed").waitFor("b : no agent in pool default is online; agent one could run it")
		fleet.mustRun("cancel", client.runID())
		client.exits(130)
	}

	fleet.startAgent(machine, "contained")
	fleet.start("run").waitFor("no online agent in pool default has host-jobs")
	fleet.writePipeline("  a: {image: host, run: x, caches: {c: /c}, user: nobody}\n")
	requireText(t, fleet.start("run").exits(2).stderr.String(),
		"job a runs on the host, and so cannot have a user, caches")
}

func TestAnAgentDialsOutThroughAProxyAndKeepsItsCredentialFresh(t *testing.T) {
	t.Parallel()
	fleet := &testFleet{testEnv: newTestEnv(t), server: newMachine(t)}
	certs, _ := fleet.server.makeCerts("ci.test", "127.0.0.1")
	authority := filepath.Join(certs, "ca.pem")
	fleet.server.vars = append(fleet.server.vars, "INGOT_CA="+authority)
	_, direct := fleet.server.startServer("--listen", "127.0.0.1:0", "--tls-cert", filepath.Join(certs, "cert.pem"),
		"--tls-key", filepath.Join(certs, "key.pem"), "--credential-life", "6s")
	var tunnels atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		server, err := net.Dial("tcp", strings.TrimPrefix(direct, "https://"))
		if err != nil || r.Host != "ci.test:443" {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = server.Close() }()
		tunnels.Add(1)
		client, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = client.Close() }()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	fleet.url = "https://ci.test"
	machine := newMachine(t, "HTTPS_PROXY="+proxy.URL)
	withoutCA := machine.start(fleet.agentArgs(machine, "one")...).exits(3)
	requireText(t, withoutCA.stderr.String(), "cannot be trusted", "--ca")
	agent := fleet.startAgent(machine, "one", "--ca", authority).waitFor("it has rotated its credential")

	fleet.vars = append(fleet.vars, "INGOT_TOKEN="+fleet.admin("token", "create", "--project", "shop"))
	fleet.writePipeline("  a: {run: 'true'}\n")
	fleet.mustRun("run", "--server", direct, "--ca", authority)
	agent.kill()
	if tunnels.Load() < 3 {
		t.Errorf("there were %d tunnels, and so none for the worker", tunnels.Load())
	}
	fleet.start("run", "--server", direct, "--ca", authority, "--no-cache").
		waitFor("agent one could run it, but its credential expired")
	fleet.startAgent(machine, "one", "--ca", authority).
		waitFor("it has to register again").waitFor("the job has ended as passed")
}

func TestAnAgentUpdatesItselfOnlyToASignedRelease(t *testing.T) {
	t.Parallel()
	fleet := &testFleet{testEnv: newTestEnv(t), server: newMachine(t)}
	// through returns a prefix that runs another program in place of the usual binary, which it drops from the
	// arguments.
	through := func(program string) []string { return []string{"sh", "-c", `shift; exec "$0" "$@"`, program} }
	fleet.server.prefix = through(otherBinary(t))
	// An agent learns of a release when its poll ends, and a short credential life makes the polls short.
	_, fleet.url = fleet.server.startServer("--listen", "127.0.0.1:0", "--credential-life", "15s")
	machine := newMachine(t)
	program := filepath.Join(machine.dir, "ingot")
	machine.runTool("cp", binary(t), program)
	machine.prefix = through(program)
	for _, name := range []string{"makers", "stranger"} {
		fleet.server.mustRun("key", "generate", name)
	}
	agent := fleet.startAgent(machine, "one", "--update-key", filepath.Join(fleet.server.dir, "makers.pub")).
		waitFor("it is outdated")
	requireText(t, fleet.admin("agent", "list"), "(outdated)")

	for _, wrong := range []struct{ version, key, refusal string }{
		{otherVersion, "stranger.key", "no --update-key has signed"}, {"v999.0.1", "makers.key", "has another version"},
	} {
		fleet.admin("release", wrong.version, otherBinary(t), "--sign-key", wrong.key)
		agent.waitFor(wrong.refusal)
	}
	requireText(t, machine.mustRun("--version"), "!"+otherVersion)
	fleet.admin("release", otherVersion, otherBinary(t), "--sign-key", "makers.key")
	agent.waitFor("it is updating itself to " + otherVersion)
	eventually(t, func() error {
		state := fleet.agentState("one")
		if state.Profile.Version != otherVersion || !state.Online || state.Outdated {
			return fmt.Errorf("the agent is %+v", state)
		}
		return nil
	})
	requireText(t, machine.mustRun("--version"), otherVersion)
}

func TestInstallWritesAServiceThatSystemdAccepts(t *testing.T) {
	t.Parallel()
	machine := newMachine(t, "INGOT_TOKEN=never-written", "INGOT_DISK_BUDGET=5GB")
	machine.write("100% $odd/token", "ingot_token_x\n")
	machine.mustRun("agent", "install", "--server", "https://ci.example.com", "--token-file", "100% $odd/token",
		"--name", "one", "--capability", "gpu", "--capability", "big", "--allow-host-jobs", "--unit-dir", "units")
	requireText(t, machine.read("units/ingot-agent-one.service"),
		`"--token-file=`+machine.dir+`/100%% $$odd/token"`, `"--capability=gpu" "--capability=big"`,
		`"--allow-host-jobs=true"`, `Environment="INGOT_DISK_BUDGET=5GB"`, "!never-written", "!--slots")
	unit := filepath.Join(machine.dir, "units", "ingot-agent-one.service")
	out, err := exec.Command(program(t, "systemd-analyze"), "verify", unit).CombinedOutput()
	if err != nil || strings.Contains(string(out), "ingot-agent-one") {
		t.Errorf("systemd says %v: %s", err, out)
	}
}
