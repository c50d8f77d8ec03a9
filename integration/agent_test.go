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
	f := newFleet(t)
	machine := newMachine(t)
	doomed := f.startAgent(machine, "doomed", "--allow-host-jobs")
	requireText(t, machine.start(f.agentArgs(machine, "doomed")...).exits(2).stderr.String(), "another --name")
	// No other process sleeps for just this long, so the test can find this one and end it.
	seconds := strconv.Itoa(7_000_000 + os.Getpid())
	sleeper := "sleep\x00" + seconds + "\x00"
	f.pipeline(fmt.Sprintf(`  pure: {run: 'echo waiting; sleep %s || true'}
  deploy: {image: host, run: 'setsid sleep 7004 & echo deploying; sleep 7004'}
`, seconds))
	client := f.start("run", "--json").says("| waiting").says("| deploying")
	doomed.kill()
	// The job can be dealt to the dead agent before the server sees its connection break. It then counts as silent.
	client.says("agent doomed could run it, but it")
	noProcessWith(t, sleeper)
	noProcessWith(t, "sleep\x007004")

	once := f.startAgent(machine, "once", "--ephemeral")
	eventually(t, func() error {
		pids := processesWith(sleeper)
		if len(pids) != 1 {
			return fmt.Errorf("the second attempt has the processes %v", pids)
		}
		return syscall.Kill(pids[0], syscall.SIGTERM)
	})
	requireText(t, client.exits(3).fates()+client.stderr.String(), "pure=ran@once deploy=lost@doomed",
		"it may have had side effects", "ingot rerun "+client.runID())
	requireText(t, f.ok("logs", "deploy")+f.ok("logs", "pure"), "deploying\nwaiting\nwaiting\n")
	once.exits(0)
	if entries, _ := os.ReadDir(filepath.Join(machine.home(), "agents")); len(entries) != 1 ||
		f.agentState("once").ID != "" {
		t.Errorf("the ephemeral agent has left %v", entries)
	}

	// It comes back as itself, and needs no token for that.
	id := f.agentState("doomed").ID
	back := machine.daemonize("agent", "--server", f.url, "--name", "doomed", "--min-free", "1000PB").
		says("it is online")
	f.pipeline("  other: {run: 'true'}\n")
	f.start("run").says("agent doomed could run it, but its disk has less than 1.0 EB free")
	requireText(t, f.agentState("doomed").ID+contentOf(t,
		filepath.Join(machine.home(), "agents", "doomed", "agent.log")), id, `"job":"deploy"`)
	f.admin("agent", "revoke", "doomed")
	requireText(t, back.exits(2).stderr.String(), "the agent has been revoked")
}

func TestAJobStartsAgainWhenItsAgentsDaemonDies(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	machine := newMachine(t)
	agent := f.startAgent(machine, "one")
	f.pipeline("  a: {run: 'echo begun; sleep 7005'}\n")
	client := f.start("run").says("| begun")
	machine.ok("daemon", "stop")
	agent.says("it has just broken down, and rests")
	client.says("the daemon stopped during the run; it will start again")
	eventually(t, func() error {
		if display := client.stderr.String(); strings.Count(display, "| begun") < 2 {
			return fmt.Errorf("it has not begun again:\n%s", display)
		}
		return nil
	})
	f.ok("cancel", client.runID())
	client.exits(130)
}

func TestADrainedAgentFinishesItsJobs(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	machine := newMachine(t)
	f.pipeline(fmt.Sprintf("  a: {image: host, run: 'echo begun; until rm %s/gate 2>/dev/null; do sleep 0.05; done'}\n  b: {image: host, needs: a, run: 'true'}\n", f.dir))
	for _, drain := range []func(*running){
		func(agent *running) { must(t, agent.cmd.Process.Signal(syscall.SIGTERM)) },
		func(*running) { f.admin("agent", "drain", "one") },
	} {
		agent := f.startAgent(machine, "one", "--allow-host-jobs")
		client := f.start("run").says("| begun")
		drain(agent)
		agent.says("it is draining")
		f.write("../gate", "")
		agent.exits(0)
		client.says("a : passed").says("b : no agent in pool default is online; agent one could run it")
		f.ok("cancel", client.runID())
		client.exits(130)
	}

	f.startAgent(machine, "contained")
	f.start("run").says("no online agent in pool default has host-jobs")
	f.pipeline("  a: {image: host, run: x, caches: {c: /c}, user: nobody}\n")
	requireText(t, f.start("run").exits(2).stderr.String(), "job a runs on the host, and so cannot have a user, caches")
}

func TestAnAgentDialsOutThroughAProxyAndKeepsItsCredentialFresh(t *testing.T) {
	t.Parallel()
	f := &fleet{site: newSite(t), server: newMachine(t)}
	certs, _ := f.server.makeCerts("ci.test", "127.0.0.1")
	authority := filepath.Join(certs, "ca.pem")
	f.server.env = append(f.server.env, "INGOT_CA="+authority)
	_, direct := f.server.startServer("--listen", "127.0.0.1:0", "--tls-cert", filepath.Join(certs, "cert.pem"),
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
	f.url = "https://ci.test"
	machine := newMachine(t, "HTTPS_PROXY="+proxy.URL)
	requireText(t, machine.start(f.agentArgs(machine, "one")...).exits(3).stderr.String(), "cannot be trusted", "--ca")
	agent := f.startAgent(machine, "one", "--ca", authority).says("it has rotated its credential")

	f.env = append(f.env, "INGOT_TOKEN="+f.admin("token", "create", "--project", "shop"))
	f.pipeline("  a: {run: 'true'}\n")
	f.ok("run", "--server", direct, "--ca", authority)
	agent.kill()
	if tunnels.Load() < 3 {
		t.Errorf("there were %d tunnels, and so none for the worker", tunnels.Load())
	}
	f.start("run", "--server", direct, "--ca", authority, "--no-cache").
		says("agent one could run it, but its credential expired")
	f.startAgent(machine, "one", "--ca", authority).says("it has to register again").says("the job has ended as passed")
}

func TestAnAgentUpdatesItselfOnlyToASignedRelease(t *testing.T) {
	t.Parallel()
	f := &fleet{site: newSite(t), server: newMachine(t)}
	// The site's own binary follows as an argument.
	through := func(program string) []string { return []string{"sh", "-c", `shift; exec "$0" "$@"`, program} }
	f.server.prefix = through(otherBinary(t))
	// An agent hears of a release when its poll ends, and this makes those short.
	_, f.url = f.server.startServer("--listen", "127.0.0.1:0", "--credential-life", "15s")
	machine := newMachine(t)
	program := filepath.Join(machine.dir, "ingot")
	machine.runTool("cp", binary(t), program)
	machine.prefix = through(program)
	for _, name := range []string{"makers", "stranger"} {
		f.server.ok("key", "generate", name)
	}
	agent := f.startAgent(machine, "one", "--update-key", filepath.Join(f.server.dir, "makers.pub")).
		says("it is outdated")
	requireText(t, f.admin("agent", "list"), "(outdated)")

	for _, wrong := range []struct{ version, key, refusal string }{
		{otherVersion, "stranger.key", "no --update-key has signed"}, {"v999.0.1", "makers.key", "has another version"},
	} {
		f.admin("release", wrong.version, otherBinary(t), "--sign-key", wrong.key)
		agent.says(wrong.refusal)
	}
	requireText(t, machine.ok("--version"), "!"+otherVersion)
	f.admin("release", otherVersion, otherBinary(t), "--sign-key", "makers.key")
	agent.says("it is updating itself to " + otherVersion)
	eventually(t, func() error {
		if state := f.agentState("one"); state.Profile.Version != otherVersion || !state.Online || state.Outdated {
			return fmt.Errorf("the agent is %+v", state)
		}
		return nil
	})
	requireText(t, machine.ok("--version"), otherVersion)
}

func TestInstallWritesAServiceThatSystemdAccepts(t *testing.T) {
	t.Parallel()
	machine := newMachine(t, "INGOT_TOKEN=never-written", "INGOT_DISK_BUDGET=5GB")
	machine.write("100% $odd/token", "ingot_token_x\n")
	machine.ok("agent", "install", "--server", "https://ci.example.com", "--token-file", "100% $odd/token",
		"--name", "one", "--capability", "gpu", "--capability", "big", "--allow-host-jobs", "--unit-dir", "units")
	requireText(t, machine.read("units/ingot-agent-one.service"),
		`"--token-file=`+machine.dir+`/100%% $$odd/token"`, `"--capability=gpu" "--capability=big"`,
		`"--allow-host-jobs=true"`, `Environment="INGOT_DISK_BUDGET=5GB"`, "!never-written", "!--slots")
	if out, err := exec.Command(program(t, "systemd-analyze"), "verify", filepath.Join(machine.dir, "units", "ingot-agent-one.service")).CombinedOutput(); err != nil || strings.Contains(string(out), "ingot-agent-one") {
		t.Errorf("systemd says %v: %s", err, out)
	}
}
