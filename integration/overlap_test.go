package integration

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// gate holds steps until the test lets them go, so that overlaps do not depend on timing.
type gate struct {
	server   *httptest.Server
	arrivals chan struct{}
	opened   chan struct{}
	open     func()
}

// newGate listens on the host's loopback, which it lets the site's steps reach.
func newGate(s *site) *gate {
	t := s.t
	s.env = append(s.env, "INGOT_HOST_LOOPBACK=true")
	g := &gate{arrivals: make(chan struct{}, 100), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	g.server = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		g.arrivals <- struct{}{}
		<-g.opened
	}))
	t.Cleanup(g.server.Close)
	t.Cleanup(g.open)
	return g
}

// command waits at the gate.
func (g *gate) command() string {
	return fmt.Sprintf("wget -qO- http://host.ingot.internal:%d/", g.server.Listener.Addr().(*net.TCPAddr).Port)
}

func (g *gate) awaitArrivals(t testing.TB, count int) {
	t.Helper()
	eventually(t, func() error {
		if len(g.arrivals) < count {
			return fmt.Errorf("%d steps are at the gate, want %d", len(g.arrivals), count)
		}
		return nil
	})
}

func TestOverlappingRunsExecuteEachStepOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	jobs := "  long:\n    downloads: host.ingot.internal\n    caches: {count: /count}\n    steps:\n      - " +
		g.command() + "\n"
	for i := 2; i <= 40; i++ {
		jobs += fmt.Sprintf("      - mkdir /count/%d; echo step %d\n", i, i)
	}
	s.pipeline(jobs)

	first := s.start("run")
	g.awaitArrivals(t, 1)
	second := s.start("run").says("waiting for another job that is running the same step")
	g.open()
	// A second execution of any step would fail in mkdir.
	first.exits(0).says("step 40")
	second.exits(0).says("step 2\n").says("step 40")
}

func TestOverlappingRunsUseTheirOwnSecrets(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	s.pipeline("  deploy:\n    secrets: TOKEN\n    run: " + g.command() + "; printf %s \"$TOKEN\" | sha256sum\n")
	runs := map[string]*running{}
	for _, token := range []string{"token-of-the-first", "token-of-the-second"} {
		cmd := s.command("run", "--secret", "TOKEN")
		cmd.Env = append(cmd.Environ(), "TOKEN="+token)
		runs[token] = launch(t, cmd)
	}
	g.awaitArrivals(t, 2)
	g.open()
	for token, run := range runs {
		run.exits(0).says(fmt.Sprintf("%x", sha256.Sum256([]byte(token))))
	}
}

func TestOverlappingRunsOfOtherSourceDoNotShareOutputs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	s.pipeline("  build:\n    caches: {out: /out}\n    run: cp input /out/; " +
		g.command() + "; echo built $(cat /out/input)\n")
	s.write("input", "first")
	first := s.start("run")
	g.awaitArrivals(t, 1)
	s.write("input", "second")
	second := s.start("run")
	g.awaitArrivals(t, 2)
	g.open()
	first.exits(0).says("built first")
	second.exits(0).says("built second")
}

func TestEditDuringARunDoesNotReachIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	s.pipeline("  early: {inputs: [], run: '" +
		g.command() + "'}\n  late: {needs: early, run: echo saw $(cat input)}\n")
	s.write("input", "before")
	run := s.start("run")
	g.awaitArrivals(t, 1)
	s.write("input", "after")
	g.open()
	run.exits(0).says("saw before")
	s.start("run").exits(0).says("saw after")
}

func TestRacingCommandsStartOneDaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline("  job: {reuse: false, run: 'true'}\n")
	var runs []*running
	for range 6 {
		runs = append(runs, s.start("run"))
	}
	for _, run := range runs {
		run.exits(0)
	}
	log, err := os.ReadFile(filepath.Join(s.home(), "daemon", "daemon.log"))
	must(t, err)
	if starts := strings.Count(string(log), "daemon started"); starts != 1 {
		t.Errorf("%d daemons started", starts)
	}
}

func TestAnotherVersionReplacesTheDaemonOnceItIsIdle(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	s.pipeline("  busy: {reuse: true, run: '" + g.command() + "'}\n  quick: {run: 'true'}\n")
	other := func(args ...string) *running {
		cmd := s.command(args...)
		cmd.Path = otherBinary(t)
		return launch(t, cmd)
	}
	otherBinary(t)

	busy := s.start("run", "busy")
	g.awaitArrivals(t, 1)
	old := s.daemonPID()
	newer := other("run", "quick").says("waiting for the daemon of ingot")
	g.open()
	busy.exits(0)
	newer.exits(0)
	if status := s.ok("daemon", "status"); s.daemonPID() == old || !strings.Contains(status, "v999.0.0-other") {
		t.Errorf("the daemon was not replaced:\n%s", status)
	}
	// Nothing of ingot's own build is in a key.
	other("run").exits(0).says("2 cached")
}

func TestAMountThatIsBeingMeasuredStaysWarm(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline("  fill: {caches: {c: /c}, run: cd /c; seq 10000 | xargs touch}\n  use: {caches: {c: /c}, reuse: false, run: test -e /c/1}\n")
	s.ok("run", "fill")
	for range 8 {
		measuring := s.start("cache")
		s.ok("run", "use")
		measuring.exits(0)
	}
}

func TestAStockDaemonThatMeasuresAMountKeepsItForTheRun(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	address, _ := startStock(t, false)
	s.pipeline("  use:\n    caches: {c: /c}\n    steps:\n      - run: cd /c; seq 10000 | xargs touch\n" +
		strings.Repeat("      - run: test -e /c/1\n", 6))
	launch(t, exec.Command("sh", "-c", `while "$0" --addr "$1" du >/dev/null; do :; done`, buildctl(t), address))
	s.ok("run", "--host", address)
}
