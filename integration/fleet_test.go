package integration

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestOneCommandStartsAFleetThatRunsAsALaptopDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("ci/templates.yml", "templates:\n  say: {run: echo included}\n")
	s.write("ingot.yml", `name: shop
include: ci/templates.yml
defaults: {image: 'small:1'}
jobs:
  build:
    inputs: [src]
    run: mkdir dist; cp src/* dist; ln -s a dist/link; echo version=3 >> $INGOT_OUTPUT; echo built
    artifacts: dist
  test:
    needs: build
    inputs: []
    git: true
    env: {VERSION: '${{ needs.build.outputs.version }}'}
    run: cat dist/link .git/HEAD; echo "version $VERSION"
  lint:
    inputs: []
    run: echo '<testsuite><testcase name="style"><failure message="ugly"/></testcase></testsuite>' > r.xml; echo bad; exit 4
    reports: {junit: r.xml}
`)
	s.write("src/a", "content\n")
	s.runTool("git", "init", "--initial-branch", "main")
	s.runTool("git", "add", ".")
	s.runTool("git", "commit", "--message", "Add jobs")
	here := s.start("run", "--json", "-o", "../here").exits(1)

	// The run does not wait for the server to be up.
	address := "http://" + freeAddress(t, "127.0.7.2")
	s.daemonize("server", "--with-agent", "--listen", strings.TrimPrefix(address, "http://"))
	there := s.start("run", "--server", address, "--json", "-o", "../there", "--evidence", "../evidence").exits(1)
	requireText(t, there.fates(), "build=ran@local test=ran@local lint=failed@local")
	requireText(t, there.stderr.String(), "build | built", "test  | content", "test  | ref: refs/heads/main",
		"test  | version 3", "ingot.yml:17:10: job lint", "│ bad", "style: ugly")
	requireText(t, there.document().Jobs[0].Key, here.document().Jobs[0].Key)
	s.runTool("diff", "-r", "--no-dereference", "../here", "../there")
	requireText(t, s.ok("logs", "build"), "built")

	s.write("../keys.pem", s.ok("admin", "keys"))
	requireText(t, s.ok("verify", "../there/build/dist/a", "--evidence", "../evidence", "--key", "../keys.pem"),
		"is genuine", "scope branch")
	s.write("../policy.yml", "version: 1\nkeys: {fleet: keys.pem}\nrules:\n  trusted: run.scope == \"trusted\"\n")
	requireText(t, s.start("admit", "../there/build/dist/a", "--evidence", "../evidence", "--policy", "../policy.yml").
		exits(1).stdout.String(), "✓ (evidence)", "✗ trusted")

	// The server needs no agent for these.
	s.ok("admin", "agent", "drain", "local")
	again := s.start("run", "--server", address, "--json", "test").exits(0)
	requireText(t, again.fates()+again.stderr.String(), "build=cached@local test=cached@local", "build | built")
	requireText(t, s.ok("runs", "--server", address), again.runID()+"  shop     passed",
		there.runID()+"  shop     failed")

	requireText(t, s.start("run", "--server", address, "--scope", "trusted").exits(2).stderr.String(),
		"--scope does not go with a server")
	requireText(t, s.start("run", "--server", "http://ci.example.com").exits(2).stderr.String(), "in the clear")
	requireText(t, s.start("server", "--listen", "0.0.0.0:0").exits(2).stderr.String(), "--behind-proxy")
	requireText(t, s.start("server", "--listen", "127.0.0.1:0").exits(2).stderr.String(), "another server is using")
}

func TestOnlyNewBlobsTravelAndAgentsShareTheirSteps(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	target, _ := url.Parse(f.url)
	var sent atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(target)
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = countedBody{r.Body, &sent}
		proxy.ServeHTTP(w, r)
	}))
	defer counter.Close()
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	f.write("large", string(noise))
	f.write("small", "one")
	f.pipeline(`  build:
    caches: {c: /c}
    steps:
      - {inputs: [], run: echo warm > /c/mark; cat /proc/sys/kernel/random/uuid > /stamp}
      - cat /stamp /c/mark small
`)
	first := newMachine(t)
	agent := f.startAgent(first, "first")
	stamp := regexp.MustCompile(`\| [0-9a-f-]{36}`).
		FindString(f.start("run", "--server", counter.URL).exits(0).stderr.String())
	must(t, agent.cmd.Process.Signal(syscall.SIGTERM))
	agent.exits(0)
	if state := f.agentState("first"); state.Online || state.Why != "it was stopped" {
		t.Errorf("the agent is %+v", state)
	}

	before := sent.Swap(0)
	f.write("small", "two")
	f.startAgent(newMachine(t), "second")
	run := f.start("run", "--json", "--server", counter.URL).exits(0)
	requireText(t, run.fates()+run.stderr.String(), "build=ran@second", "… (cached)", stamp, "| warm", "| two",
		"input changed: small")
	if before < 4<<20 || sent.Load() > 64<<10 {
		t.Errorf("%d bytes were sent at first, and %d after an edit", before, sent.Load())
	}
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (c countedBody) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.count.Add(int64(n))
	return n, err
}

func TestAFleetKeepsSecrets(t *testing.T) {
	t.Parallel()
	const stored, given = "stored-on-the-server", "given-with-the-run"
	f := newFleet(t)
	machine := newMachine(t)
	agent := f.startAgent(machine, "one", "--allow-host-jobs")
	// What a step prints shows only that it has the values.
	const script = `echo "$A $B"; printf %s "$A" | base64; echo "${#A} ${#B} $URL"`
	f.pipeline(fmt.Sprintf(`  contained: {secrets: [A, B], env: {URL: '${{ vars.URL }}'}, run: '%s'}
  bare: {image: host, secrets: [A, B], env: {URL: host}, run: '%[1]s; env | grep -c ^INGOT_HOME || true'}
`, script))
	requireText(t, f.start("run").exits(2).stderr.String(), "ingot.yml:4:25: the project shop has no secret A")
	f.setSecret("A", stored)
	f.admin("var", "set", "URL", "example.com", "--project", "shop")
	f.env = append(f.env, "B="+given)
	run := f.start("run", "--secret", "B", "--evidence", "../evidence").exits(0)
	requireText(t, run.stderr.String(), "contained | *** ***", "contained | 20 18 example.com", "bare      | *** ***",
		"bare      | 20 18 host", "bare      | 0")
	noWorkerIn(t, machine.home())
	for _, value := range []string{stored, given, base64.RawStdEncoding.EncodeToString([]byte(stored))[:24]} {
		requireText(t, run.stderr.String()+agent.stderr.String()+
			f.process.stderr.String()+f.admin("audit")+f.admin("secret", "list", "--project", "shop"), "!"+value)
		for _, dir := range []string{f.dir, f.server.dir, machine.dir} {
			if file := fileWith(dir, value); file != "" {
				t.Errorf("%s holds %s", file, value)
			}
		}
	}
	requireText(t, f.start("admin", "secret", "set", "A", "--project", "shop", "typed").exits(2).stderr.String(),
		"standard input", "!typed")
	requireText(t, f.start("admin", "audit").exits(2).stderr.String(), "role member may not")
}

func TestARunOutlastsItsClientAndItsServer(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "--listen", freeAddress(t, "127.0.7.1"))
	machine := newMachine(t)
	f.startAgent(machine, "one", "--allow-host-jobs")
	gate := filepath.Join(f.dir, "gate")
	f.pipeline(fmt.Sprintf(`  slow:
    image: host
    run: for i in 1 2 3; do seq ${i}000 ${i}999; until [ -e %s$i ]; do sleep 0.05; done; done; test -e %[1]s-open
  next: {needs: slow, run: echo done}
`, gate))
	client := f.start("run").says("| 1999")
	must(t, client.cmd.Process.Signal(syscall.SIGHUP))
	requireText(t, client.exits(130).stderr.String(), "ingot attach "+client.runID())

	attached := f.start("attach", client.runID()).says("| 1999")
	f.process.kill()
	f.write("../gate1", "")
	attached.says("the run goes on")
	f.server.startServer("--listen", strings.TrimPrefix(f.url, "http://"))
	attached.says("| 2999")
	f.write("../gate2", "")
	f.write("../gate3", "")
	var want strings.Builder
	for i := 1000; i < 4000; i++ {
		fmt.Fprintln(&want, "slow |", i)
	}
	display, _, _ := strings.Cut(attached.exits(1).stderr.String(), "slow : failed")
	if got := strings.Join(regexp.MustCompile(`slow \| .*\n`).FindAllString(display, -1), ""); got != want.String() {
		t.Errorf("the log has a gap or a repeat:\n%s", display)
	}

	f.write("../gate-open", "")
	requireText(t, f.start("rerun", client.runID(), "--json").exits(0).fates(), "slow=ran@one next=ran@one")
}

func TestInterruptingARunStopsItsJobs(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	machine := newMachine(t)
	f.startAgent(machine, "one", "--allow-host-jobs")
	f.pipeline("  contained: {run: echo inside; sleep 7001}\n  bare: {image: host, run: 'setsid sleep 7002 & echo outside; sleep 7002'}\n  rare: {run: x, runs-on: gpu}\n")
	client := f.start("run").says("| inside").says("| outside").says("no online agent in pool default has gpu")
	must(t, client.cmd.Process.Signal(os.Interrupt))
	client.exits(130)
	noProcessWith(t, "sleep\x007001")
	noProcessWith(t, "sleep\x007002")
	requireText(t, f.start("attach", client.runID(), "--json").exits(130).fates(),
		"contained=canceled@one bare=canceled@one rare=canceled")

	client = f.start("run", "contained").says("| inside")
	f.ok("cancel", client.runID())
	requireText(t, client.exits(130).stderr.String(), "Canceled in")
	noWorkerIn(t, machine.home())
	if left, _ := filepath.Glob(filepath.Join(machine.home(), "agents", "one", "jobs", "*")); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

func TestAServerPullsAndPushesOnlyWhatAProjectMay(t *testing.T) {
	t.Parallel()
	private, stop := startRegistry(t, t.TempDir(), true)
	defer stop()
	private.push(t, "team/base:1")
	f := newFleet(t, "--blobs", "oci://"+private.host+"/blobs")
	f.server.write(".docker/config.json",
		fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, private.host, registryUser, registryPassword))
	f.startAgent(newMachine(t), "one")
	f.write("Dockerfile", "FROM "+private.host+"/team/base:1\nRUN echo layer > /mark\n")
	f.pipeline(fmt.Sprintf(`  image: {build: {push: ['%s/team/app:1']}, concurrency: release, reuse: true}
  use: {image: {job: image}, run: cat /mark}
  theft: {image: '%[1]s/blobs/any:1', run: x, manual: true}
`, private.host))
	requireText(t, f.start("run").exits(3).stderr.String(), "denies access", "project set --pull")
	f.admin("project", "set", "shop", "--pull", private.host)
	requireText(t, f.start("run", "theft").exits(2).stderr.String(), "the server's own blobs")
	requireText(t, f.start("run").exits(0).stderr.String(), "the server is pulling", "use   | layer")
	requireText(t, f.start("run", "--push").exits(2).stderr.String(), "may not push to")
	f.admin("project", "set", "shop", "--push", private.host+"/team")
	requireText(t, f.start("run", "--push", "-o", "../out").exits(0).stderr.String(), "image : cached",
		"pushed "+private.host+"/team/app:1@")

	f.server.write("keys.pem", f.admin("keys"))
	requireText(t, f.server.ok("verify", private.host+"/team/app:1", "--key", "keys.pem"), "is genuine")
	f.server.ok("server", "backup", "backup.tar", "--blobs", "oci://"+private.host+"/blobs")
	restored := newMachine(t, "INGOT_SECRETS_KEY="+filepath.Join(f.server.home(), "server", "secrets.key"))
	restored.ok("server", "restore", filepath.Join(f.server.dir, "backup.tar"))
	restored.ok("server", "token")
	_, address := restored.startServer("--listen", "127.0.0.1:0")
	requireText(t, restored.ok("admin", "project", "list"), private.host+"/team")
	restored.write(".docker/config.json", f.server.read(".docker/config.json"))
	requireText(t, f.start("run", "--server", address, "--json").exits(0).fates(), "image=cached@one use=cached@one")
}
