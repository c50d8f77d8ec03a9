package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAColdRunOnAServerStartsWithEmptyCacheMounts(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startAgent(newMachine(t), "one")
	images, stop := startRegistry(t, t.TempDir(), false)
	defer stop()
	images.push(t, "small:1")
	f.write("ingot.yml", fmt.Sprintf(`jobs:
  mark:
    image: %s/small:1
    caches: {c: /c}
    run: echo found $(cat /c/mark 2> /dev/null || echo nothing); echo a mark > /c/mark
`, images.host))
	f.runTool("git", "init", "--initial-branch", "main")
	f.runTool("git", "add", ".")
	f.runTool("git", "commit", "--message", "Add a job")
	f.admin("repo", "connect", f.project, "--forge", "git", "--project", "shop")
	finds := func(what string, args ...string) string {
		t.Helper()
		client := f.start(append(args, "--json")...).exits(0)
		requireText(t, client.fates()+client.stderr.String(), "mark=ran@one", "| found "+what)
		return client.runID()
	}
	first := finds("nothing", "run")
	finds("a mark", "start", "--no-cache")
	finds("nothing", "run", "--cold")
	finds("nothing", "start", "--cold")
	finds("nothing", "rerun", first, "--cold")
	finds("a mark", "rerun", first, "--no-cache")
}

func TestAServersSettingSaysWhichHostsOnlyServeDownloads(t *testing.T) {
	t.Parallel()
	mirror := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer mirror.Close()
	f := newFleet(t)
	f.startAgent(newMachine(t, "INGOT_HOST_LOOPBACK=true"), "one")
	address := strings.Replace(mirror.URL, "127.0.0.1", "host.ingot.internal", 1)
	f.pipeline(fmt.Sprintf("  fetch: {run: 'wget -qO- %s'}\n", address))
	runs := func(fates string) {
		t.Helper()
		requireText(t, f.start("run", "--json").exits(0).fates(), fates)
	}
	restartWith := func(hosts string) {
		f.process.kill()
		f.server.env = append(f.server.env, "INGOT_DOWNLOADS="+hosts)
		f.process, _ = f.server.startServer("--listen", strings.TrimPrefix(f.url, "http://"))
	}
	// The client's own setting has no say.
	f.env = append(f.env, "INGOT_DOWNLOADS=host.ingot.internal")
	runs("fetch=ran@one")
	runs("fetch=ran@one")
	restartWith("host.ingot.internal")
	f.ok("run")
	runs("fetch=cached@one")
	restartWith("other.example.com")
	runs("fetch=ran@one")
}
