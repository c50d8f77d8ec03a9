package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// newMachine is a site without an image, for a server or an agent.
func newMachine(t testing.TB, env ...string) *site {
	t.Helper()
	needEngine(t)
	s := &site{t: t, dir: t.TempDir()}
	s.project, s.env = s.dir, append(baseEnv(t, s.dir), env...)
	t.Cleanup(func() {
		noWorkerIn(t, s.home())
		retireHome(t, s.env, s.home())
	})
	return s
}

// daemonize starts a server or an agent. At the test's end it is stopped, and its workers with it.
func (s *site) daemonize(args ...string) *running {
	process := s.start(args...)
	s.t.Cleanup(func() {
		_ = process.cmd.Process.Signal(syscall.SIGTERM)
		select {
		case <-process.ended:
		case <-time.After(5 * time.Second):
			process.kill()
		}
		if s.t.Failed() {
			s.t.Logf("%s:\n%s", process.cmd, process.stderr.String())
		}
	})
	return process
}

func (r *running) kill() {
	_ = r.cmd.Process.Kill()
	<-r.ended
}

// workersIn returns the ids of the workers of a home's agents.
func workersIn(home string) []int {
	return slices.DeleteFunc(processesWith("agent\x00work"), func(pid int) bool {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		return !strings.Contains(string(environment), "INGOT_HOME="+home+"\x00")
	})
}

func noWorkerIn(t testing.TB, home string) {
	eventually(t, func() error {
		if pids := workersIn(home); len(pids) > 0 {
			return fmt.Errorf("the workers %v live on", pids)
		}
		return nil
	})
}

// fleet is a server, and a developer who has a token for its project shop.
type fleet struct {
	*site
	server  *site
	process *running
	url     string
}

var listening = regexp.MustCompile(`"url":"([^"]+)"`)

func (s *site) startServer(args ...string) (process *running, url string) {
	s.t.Helper()
	process = s.daemonize(append([]string{"server"}, args...)...).says(`"msg":"listening"`)
	return process, listening.FindStringSubmatch(process.stderr.String())[1]
}

func newFleet(t testing.TB, args ...string) *fleet {
	t.Helper()
	f := &fleet{server: newMachine(t)}
	f.process, f.url = f.server.startServer(append([]string{"--listen", "127.0.0.1:0"}, args...)...)
	f.site = newSite(t)
	f.env = append(f.env, "INGOT_SERVER="+f.url, "INGOT_TOKEN="+f.admin("token", "create", "--project", "shop"))
	return f
}

func (f *fleet) admin(args ...string) string {
	f.server.t.Helper()
	return strings.TrimSpace(f.server.ok(append([]string{"admin"}, args...)...))
}

func (f *fleet) setSecret(name, value string, args ...string) {
	cmd := f.server.command(append([]string{"admin", "secret", "set", name, "--project", "shop"}, args...)...)
	cmd.Stdin = strings.NewReader(value + "\r\n")
	launch(f.t, cmd).exits(0)
}

// agentArgs saves the token as Notepad would.
func (f *fleet) agentArgs(machine *site, name string, args ...string) []string {
	file := filepath.Join(machine.dir, name+".token")
	must(f.t, os.WriteFile(file, []byte("\ufeff"+f.admin("token", "create", "--pool", "default")+"\r\n"), 0o600))
	return append([]string{"agent", "--server", f.url, "--token-file", file, "--name", name, "--min-free", "1MB"},
		args...)
}

func (f *fleet) startAgent(machine *site, name string, args ...string) *running {
	f.t.Helper()
	return machine.daemonize(f.agentArgs(machine, name, args...)...).says("it is online")
}

func (f *fleet) agentState(name string) (found api.AgentState) {
	for _, agent := range decode[struct{ Agents []api.AgentState }](f.t, f.admin("agent", "list", "--json")).Agents {
		if agent.Name == name {
			found = agent
		}
	}
	return found
}

var runID = regexp.MustCompile(`run (\S+) of \S+ is on`)

func (r *running) runID() string {
	r.t.Helper()
	return runID.FindStringSubmatch(r.says(" is on ").stderr.String())[1]
}

// fates describes a run's jobs as NAME=FATE@HOST.
func (r *running) fates() string {
	var fates []string
	for _, job := range r.document().Jobs {
		fates = append(fates,
			strings.TrimSuffix(fmt.Sprintf("%s=%s@%s", job.Name, fate(job.Status, job.Cached), job.Host), "@"))
	}
	return strings.Join(fates, " ")
}
