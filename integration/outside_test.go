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

// serveOutside serves on the host's loopback, which it lets the site's steps reach. It returns their address for it.
func (s *site) serveOutside(handler http.Handler) string {
	s.env = append(s.env, "INGOT_HOST_LOOPBACK=true")
	server := httptest.NewServer(handler)
	s.t.Cleanup(server.Close)
	return fmt.Sprintf("http://host.ingot.internal:%d", server.Listener.Addr().(*net.TCPAddr).Port)
}

// requestLog is a server that remembers what it was asked for.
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

// expect checks the requests since its last call, in any order.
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

// runs makes a run that passes, and checks its jobs, each as NAME=FATE.
func (s *site) runs(want string, args ...string) *running {
	s.t.Helper()
	run := s.start(append([]string{"run", "--json"}, args...)...).exits(0)
	var got []string
	for _, job := range run.document().Jobs {
		got = append(got, job.Name+"="+fate(job.Status, job.Cached))
	}
	if strings.Join(got, " ") != want {
		s.t.Errorf("the jobs are %s, want %s:\n%s", got, want, run.stderr.String())
	}
	return run
}

func TestARevertIsDeployed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	outside := &requestLog{}
	url := s.serveOutside(outside)
	s.pipeline(`  build: {run: "mkdir dist; cp version dist", artifacts: dist}
  deploy: {needs: build, steps: [echo prepare, {name: upload, run: 'wget -qO- ` +
		url + `/$(cat dist/version)'}, echo after]}
`)
	for _, version := range []string{"A", "B"} {
		s.write("version", version)
		s.runs("build=ran deploy=ran")
		outside.expect(t, "/"+version)
	}
	s.write("version", "A")
	run := s.runs("build=cached deploy=ran")
	outside.expect(t, "/A")
	if steps := run.document().Jobs[1].Steps; !steps[0].Cached || steps[1].Cached || steps[2].Cached {
		t.Errorf("the steps are %v, want only the first reused", steps)
	}
	for where, text := range map[string]string{
		"the summary": run.stderr.String(),
		"why":         s.ok("why", "deploy"),
		"plan":        s.ok("plan"),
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
	s := newSite(t)
	outside := &requestLog{}
	s.write("ingot.yml", strings.ReplaceAll(`name: test
defaults: {image: "small:1", reuse: 7d}
jobs:
  by-default: {run: wget -qO- URL/by-default}
  by-job: {reuse: true, run: wget -qO- URL/by-job}
  by-step: {steps: [{reuse: 48h, run: wget -qO- URL/by-step}]}
  install: {steps: [{inputs: [], run: wget -qO- URL/install}, "true"]}
  listed: {downloads: "*.Ingot.internal", run: wget -qO- URL/listed}
  unlisted: {downloads: other.test, run: wget -qO- URL/unlisted}
`, "URL", s.serveOutside(outside)))
	s.ok("run")
	outside.expect(t, "/by-default", "/by-job", "/by-step", "/install", "/listed", "/unlisted")
	s.runs("by-default=ran by-job=cached by-step=cached install=cached listed=cached unlisted=ran").
		says("`downloads: [other.test, host.ingot.internal]`")
	outside.expect(t, "/by-default", "/unlisted")

	s.configure("downloads: [host.ingot.internal]\n")
	s.runs("by-default=ran", "by-default")
	s.runs("by-default=cached", "by-default")
	s.configure("")
	s.runs("by-default=ran", "by-default").says("its result cannot be reused")
}

// ageSteps makes the executions in a home's step records older, and drops its results, which lead to the same ages.
func (s *site) ageSteps(by time.Duration) {
	records := filepath.Join(s.home(), "store", "records")
	for _, path := range globbed(records + "/result.*") {
		must(s.t, os.Remove(path))
	}
	for _, path := range globbed(records + "/step.*") {
		text := contentOf(s.t, path)
		_, rest, _ := strings.Cut(text, `"started":"`)
		started, _, _ := strings.Cut(rest, `"`)
		when, err := time.Parse(time.RFC3339Nano, started)
		must(s.t, err)
		older := when.Add(-by).Format(time.RFC3339Nano)
		must(s.t, os.WriteFile(path, []byte(strings.Replace(text, started, older, 1)), 0o600))
	}
}

func TestADownloadIsReusedForADay(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	outside := &requestLog{}
	s.pipeline(strings.ReplaceAll(`  always: {reuse: true, run: wget -qO- URL/always}
  install: {steps: [{inputs: [], run: wget -qO- URL/install}]}
  listed: {downloads: host.ingot.internal, run: wget -qO- URL/listed}
  offline: {steps: [{inputs: [], run: "true"}]}
`, "URL", s.serveOutside(outside)))
	s.ok("run")
	outside.expect(t, "/always", "/install", "/listed")
	s.ageSteps(23 * time.Hour)
	s.ok("run")
	outside.expect(t)
	s.ageSteps(2 * time.Hour)
	run := s.start("run", "--json").exits(0)
	outside.expect(t, "/install", "/listed")
	if !run.document().Jobs[3].Steps[0].Cached {
		t.Error("a step that has connected to nothing has expired")
	}
}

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
	s := newSite(t)
	s.pipeline(strings.ReplaceAll(servicesPipeline, "CONNECT", "wget -qO- "+s.serveOutside(&requestLog{})))
	s.ok("run")
	s.runs("inside=cached loopback=cached relayed=ran direct=ran beside=ran")
}

func TestAStockDaemonTellsWhetherAStepConnected(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The daemon's network namespace holds only this test, so its bridge is the outside, and refuses.
	s.pipeline(strings.ReplaceAll(servicesPipeline, "CONNECT", "nc 10.10.0.1 9 </dev/null || true"))
	bridged, _ := startStock(t, true)
	s.ok("run", "--host", bridged)
	s.runs("inside=cached loopback=cached relayed=ran direct=ran beside=ran", "--host", bridged).says("`reuse: 24h`")

	unbridged, _ := startStock(t, false)
	s.pipeline("  unknown: {run: 'true'}\n  cut-off: {network: none, run: 'true'}\n")
	s.ok("run", "--host", unbridged)
	s.runs("unknown=ran cut-off=cached", "--host", unbridged).says("may have connected to the outside")
}

func TestHostsAreKnownThroughAProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	proxy := httptest.NewServer(&requestLog{})
	defer proxy.Close()
	s.env = append(s.env, "http_proxy="+proxy.URL)
	s.pipeline(`  fetch: {downloads: dl.test, run: wget -qO- http://dl.test/}
  both: {downloads: dl.test, run: wget -qO- http://dl.test/ http://hook.test/}
`)
	s.ok("run")
	s.runs("fetch=cached both=ran").says("connected to hook.test;")
}

func TestAFleetRepeatsWhatConnected(t *testing.T) {
	t.Parallel()
	outside := &requestLog{}
	f := newFleet(t)
	machine := newMachine(t)
	f.pipeline(strings.ReplaceAll(`  deploy: {run: wget -qO- URL/deploy}
  fetch: {downloads: host.ingot.internal, run: wget -qO- URL/fetch}
`, "URL", machine.serveOutside(outside)))
	f.startAgent(machine, "one")
	f.ok("run")
	outside.expect(t, "/deploy", "/fetch")
	f.runs("deploy=ran fetch=cached").says("`downloads: [host.ingot.internal]`")
	outside.expect(t, "/deploy")
}
