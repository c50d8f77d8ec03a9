package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// serveOutside starts a server on the host's loopback, and lets the environment's steps reach it. It returns the URL
// that the steps use.
func (e *testEnv) serveOutside(handler http.Handler) string {
	e.vars = append(e.vars, "INGOT_HOST_LOOPBACK=true")
	server := httptest.NewServer(handler)
	e.t.Cleanup(server.Close)
	return fmt.Sprintf("http://host.ingot.internal:%d", server.Listener.Addr().(*net.TCPAddr).Port)
}

// requestLog is an HTTP handler that records the paths that it was asked for.
type requestLog struct {
	mu    sync.Mutex
	paths []string
}

func (l *requestLog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paths = append(l.paths, r.URL.Path)
	_, _ = io.WriteString(w, "ok\n")
}

// expect checks the paths that were requested since its last call, in any order. want must be sorted.
func (l *requestLog) expect(t testing.TB, want ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	slices.Sort(l.paths)
	if !slices.Equal(l.paths, want) {
		t.Errorf("the outside was asked for %q, want %q", l.paths, want)
	}
	l.paths = nil
}

// runExpectingJobs makes a run that must pass, and checks its jobs. want has the form "NAME=OUTCOME ...".
func (e *testEnv) runExpectingJobs(want string, args ...string) *process {
	e.t.Helper()
	run := e.start(append([]string{"run", "--json"}, args...)...).exits(0)
	var got []string
	for _, job := range run.document().Jobs {
		got = append(got, job.Name+"="+outcomeLabel(job.Status, job.Cached))
	}
	if strings.Join(got, " ") != want {
		e.t.Errorf("the jobs are %s, want %s:\n%s", got, want, run.stderr.String())
	}
	return run
}

func TestARevertIsDeployed(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	outside := &requestLog{}
	url := env.serveOutside(outside)
	env.writePipeline(`  build: {run: "mkdir dist; cp version dist", artifacts: dist}
  deploy: {needs: build, steps: [echo prepare, {name: upload, run: 'wget -qO- ` +
		url + `/$(cat dist/version)'}, echo after]}
`)
	for _, version := range []string{"A", "B"} {
		env.write("version", version)
		env.runExpectingJobs("build=ran deploy=ran")
		outside.expect(t, "/"+version)
	}
	env.write("version", "A")
	run := env.runExpectingJobs("build=cached deploy=ran")
	outside.expect(t, "/A")
	steps := run.document().Jobs[1].Steps
	if !steps[0].Cached || steps[1].Cached || steps[2].Cached {
		t.Errorf("the steps are %v, want only the first reused", steps)
	}
	for where, text := range map[string]string{
		"the summary": run.stderr.String(),
		"why":         env.mustRun("why", "deploy"),
		"plan":        env.mustRun("plan"),
	} {
		if !strings.Contains(text, `step "upload" connected to host.ingot.internal`) {
			t.Errorf("%s names no host:\n%s", where, text)
		}
		if where != "plan" && !strings.Contains(text, "`downloads: [host.ingot.internal]`") {
			t.Errorf("%s has no line that allows it:\n%s", where, text)
		}
	}
}

func TestWhatCountsAsADownload(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	outside := &requestLog{}
	env.write("ingot.yml", strings.ReplaceAll(`name: test
defaults: {image: "small:1", reuse: 7d}
jobs:
  by-default: {run: wget -qO- URL/by-default}
  by-job: {reuse: true, run: wget -qO- URL/by-job}
  by-step: {steps: [{reuse: 48h, run: wget -qO- URL/by-step}]}
  install: {steps: [{inputs: [], run: wget -qO- URL/install}, "true"]}
  listed: {downloads: "*.Ingot.internal", run: wget -qO- URL/listed}
  unlisted: {downloads: other.test, run: wget -qO- URL/unlisted}
`, "URL", env.serveOutside(outside)))
	env.mustRun("run")
	outside.expect(t, "/by-default", "/by-job", "/by-step", "/install", "/listed", "/unlisted")
	env.runExpectingJobs("by-default=ran by-job=cached by-step=cached install=cached listed=cached unlisted=ran").
		waitFor("`downloads: [other.test, host.ingot.internal]`")
	outside.expect(t, "/by-default", "/unlisted")

	env.writeConfig("downloads: [host.ingot.internal]\n")
	env.runExpectingJobs("by-default=ran", "by-default")
	env.runExpectingJobs("by-default=cached", "by-default")
	env.writeConfig("")
	env.runExpectingJobs("by-default=ran", "by-default").waitFor("its result cannot be reused")
}

// ageSteps makes the executions in the home's step records older. It drops the jobs' results, which would still have
// the true ages.
func (e *testEnv) ageSteps(by time.Duration) {
	records := filepath.Join(e.home(), "store", "records")
	for _, path := range glob(records + "/result.*") {
		must(e.t, os.Remove(path))
	}
	for _, path := range glob(records + "/step.*") {
		text := contentOf(e.t, path)
		_, rest, _ := strings.Cut(text, `"started":"`)
		started, _, _ := strings.Cut(rest, `"`)
		when, err := time.Parse(time.RFC3339Nano, started)
		must(e.t, err)
		older := when.Add(-by).Format(time.RFC3339Nano)
		must(e.t, os.WriteFile(path, []byte(strings.Replace(text, started, older, 1)), 0o600))
	}
}

func TestADownloadIsReusedForADay(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	outside := &requestLog{}
	env.writePipeline(strings.ReplaceAll(`  always: {reuse: true, run: wget -qO- URL/always}
  install: {steps: [{inputs: [], run: wget -qO- URL/install}]}
  listed: {downloads: host.ingot.internal, run: wget -qO- URL/listed}
  offline: {steps: [{inputs: [], run: "true"}]}
`, "URL", env.serveOutside(outside)))
	env.mustRun("run")
	outside.expect(t, "/always", "/install", "/listed")
	env.ageSteps(23 * time.Hour)
	env.mustRun("run")
	outside.expect(t)
	env.ageSteps(2 * time.Hour)
	run := env.start("run", "--json").exits(0)
	outside.expect(t, "/install", "/listed")
	if !run.document().Jobs[3].Steps[0].Cached {
		t.Error("a step that has connected to nothing has expired")
	}
}

// servicesPipeline has jobs that connect only to their own services or loopback, and jobs in which a step or a
// service runs CONNECT, which a test replaces.
const servicesPipeline = `  inside:
    services: {web: {image: "small:1", command: httpd -f -p 80, ready: nc 127.0.0.1 80 </dev/null}}
    run: nc web 80 </dev/null
  loopback:
    run: httpd -p 8080 -h /etc; wget -qO- http://127.0.0.1:8080/passwd
  relayed:
    services: {relay: {image: "small:1", command: [nc, -ll, -p, "80", -e, sh, -c, "CONNECT; echo done"], ready: "netstat -ltn | grep :80"}}
    run: sleep 1 | nc relay 80 | grep done
  direct:
    run: CONNECT
  beside:
    services: {idle: {image: "small:1", command: sleep 9999}}
    run: CONNECT
`

func TestServicesAreInsideButWhatTheyReachIsNot(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(strings.ReplaceAll(servicesPipeline, "CONNECT", "wget -qO- "+env.serveOutside(&requestLog{})))
	env.mustRun("run")
	env.runExpectingJobs("inside=cached loopback=cached relayed=ran direct=ran beside=ran")
}

func TestAStockDaemonTellsWhetherAStepConnected(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	// The daemon's network namespace holds only this test, so its bridge is the outside, and refuses.
	env.writePipeline(strings.ReplaceAll(servicesPipeline, "CONNECT", "nc 10.10.0.1 9 </dev/null || true"))
	bridged, _ := startStock(t, true)
	env.mustRun("run", "--host", bridged)
	env.runExpectingJobs("inside=cached loopback=cached relayed=ran direct=ran beside=ran", "--host", bridged).
		waitFor("`reuse: 24h`")

	unbridged, _ := startStock(t, false)
	env.writePipeline("  unknown: {run: 'true'}\n  cut-off: {network: none, run: 'true'}\n")
	env.mustRun("run", "--host", unbridged)
	env.runExpectingJobs("unknown=ran cut-off=cached", "--host", unbridged).waitFor("may have connected to the outside")
}

func TestHostsAreKnownThroughAProxy(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	proxy := httptest.NewServer(&requestLog{})
	defer proxy.Close()
	env.vars = append(env.vars, "http_proxy="+proxy.URL)
	env.writePipeline(`  fetch: {downloads: dl.test, run: wget -qO- http://dl.test/}
  both: {downloads: dl.test, run: wget -qO- http://dl.test/ http://hook.test/}
`)
	env.mustRun("run")
	env.runExpectingJobs("fetch=cached both=ran").waitFor("connected to hook.test;")
}

func TestAFleetRepeatsWhatConnected(t *testing.T) {
	t.Parallel()
	outside := &requestLog{}
	fleet := newFleet(t)
	machine := newMachine(t)
	fleet.writePipeline(strings.ReplaceAll(`  deploy: {run: wget -qO- URL/deploy}
  fetch: {downloads: host.ingot.internal, run: wget -qO- URL/fetch}
`, "URL", machine.serveOutside(outside)))
	fleet.startAgent(machine, "one")
	fleet.mustRun("run")
	outside.expect(t, "/deploy", "/fetch")
	fleet.runExpectingJobs("deploy=ran fetch=cached").waitFor("`downloads: [host.ingot.internal]`")
	outside.expect(t, "/deploy")
}
