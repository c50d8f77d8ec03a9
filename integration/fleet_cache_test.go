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
	fleet := newFleet(t)
	fleet.startAgent(newMachine(t), "one")
	images, stop := startRegistry(t, t.TempDir(), false)
	defer stop()
	images.push(t, "small:1")
	fleet.write("ingot.yml", fmt.Sprintf(`jobs:
  mark:
    image: %s/small:1
    caches: {c: /c}
    run: echo found $(cat /c/mark 2> /dev/null || echo nothing); echo a mark > /c/mark
`, images.host))
	fleet.runTool("git", "init", "--initial-branch", "main")
	fleet.runTool("git", "add", ".")
	fleet.runTool("git", "commit", "--message", "Add a job")
	fleet.admin("repo", "connect", fleet.project, "--forge", "git", "--project", "shop")
	finds := func(what string, args ...string) string {
		t.Helper()
		client := fleet.start(append(args, "--json")...).exits(0)
		requireText(t, client.outcomes()+client.stderr.String(), "mark=ran@one", "| found "+what)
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
	fleet := newFleet(t)
	fleet.startAgent(newMachine(t, "INGOT_HOST_LOOPBACK=true"), "one")
	address := strings.Replace(mirror.URL, "127.0.0.1", "host.ingot.internal", 1)
	fleet.writePipeline(fmt.Sprintf("  fetch: {run: 'wget -qO- %s'}\n", address))
	expectRun := func(outcomes string) {
		t.Helper()
		requireText(t, fleet.start("run", "--json").exits(0).outcomes(), outcomes)
	}
	restartWith := func(hosts string) {
		fleet.process.kill()
		fleet.server.vars = append(fleet.server.vars, "INGOT_DOWNLOADS="+hosts)
		fleet.process, _ = fleet.server.startServer("--listen", strings.TrimPrefix(fleet.url, "http://"))
	}
	// The client's own setting has no effect on a server.
	fleet.vars = append(fleet.vars, "INGOT_DOWNLOADS=host.ingot.internal")
	expectRun("fetch=ran@one")
	expectRun("fetch=ran@one")
	restartWith("host.ingot.internal")
	fleet.mustRun("run")
	expectRun("fetch=cached@one")
	restartWith("other.example.com")
	expectRun("fetch=ran@one")
}
