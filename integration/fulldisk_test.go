package integration

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// someRoom is enough free space for small files, and tooLarge is the size of a file that does not fit into it.
const someRoom, tooLarge = 6 << 20, 10 << 20

// newMachineOnASmallDisk returns a machine whose home is on a small disk, and the disk.
func newMachineOnASmallDisk(t *testing.T) (*testEnv, smallDisk) {
	machine := newMachine(t)
	must(t, os.MkdirAll(machine.home(), 0o700))
	disk := newSmallDisk(t, machine.home(), 96<<20)
	machine.prefix = disk.enter
	return machine, disk
}

// smallDiskFleet is a fleet whose server is on a small disk. It has an agent for host jobs.
type smallDiskFleet struct {
	*testFleet
	disk smallDisk
}

func newSmallDiskFleet(t *testing.T) smallDiskFleet {
	server, disk := newMachineOnASmallDisk(t)
	fleet := &testFleet{server: server, testEnv: newTestEnv(t)}
	fleet.process, fleet.url = server.startServer("--listen", freeAddress(t, "127.0.7.9"))
	fleet.vars = append(fleet.vars, "INGOT_SERVER="+fleet.url,
		"INGOT_TOKEN="+fleet.admin("token", "create", "--project", "shop"))
	fleet.startAgent(newMachine(t), "one", "--allow-host-jobs")
	return smallDiskFleet{fleet, disk}
}

// fillDisk fills the disk but for the bytes to spare, and returns a function that makes room again.
func fillDisk(t testing.TB, disk smallDisk, spare int64) func() {
	t.Helper()
	free, err := disk.fill(spare)
	must(t, err)
	return func() { must(t, free()) }
}

// awaitHealth waits until /healthz answers with a status and a text.
func (f *testFleet) awaitHealth(status int, text string) {
	f.t.Helper()
	eventually(f.t, func() error {
		response, err := http.Get(f.url + "/healthz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		if response.StatusCode != status || !strings.Contains(string(body), text) {
			return fmt.Errorf("/healthz answers %s: %s", response.Status, body)
		}
		return nil
	})
}

// awaitFile returns a line for a host job's script that waits until the test has made a file.
func awaitFile(path string) string { return fmt.Sprintf("until test -e %s; do sleep 0.05; done", path) }

func TestAServerWithAFullDiskSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	fleet := newSmallDiskFleet(t)
	gate := filepath.Join(fleet.dir, "gate")
	effects := filepath.Join(fleet.dir, "effects")
	fleet.writePipeline(fmt.Sprintf(`  deploy:
    image: host
    run: |
      echo "has" "begun"; %s
      seq 50000; echo whole > out; echo once >> %s
    artifacts: out
  next: {image: host, needs: deploy, run: cat out}
`, awaitFile(gate), effects))
	client := fleet.start("run", "--json", "-o", "../out").waitFor("has begun")

	makeRoom := fillDisk(t, fleet.disk, 0)
	client.waitFor("the server's disk is full")
	fleet.awaitHealth(http.StatusServiceUnavailable, "the server's disk is full")
	refused := fleet.start("run").exits(3).stderr.String()
	requireText(t, refused, "the server's disk is full", "!"+fleet.home())
	requireText(t, fleet.admin("agent", "list"), "one")
	must(t, os.WriteFile(gate, nil, 0o600))
	eventually(t, func() error {
		_, err := os.Stat(effects)
		return err
	})

	// The server also starts on a full disk.
	fleet.process.kill()
	fleet.process, _ = fleet.server.startServer("--listen", strings.TrimPrefix(fleet.url, "http://"))
	fleet.awaitHealth(http.StatusServiceUnavailable, "the server's disk is full")

	makeRoom()
	requireText(t, client.exits(0).outcomes(), "deploy=ran@one next=ran@one")
	requireText(t, client.stderr.String(), "the server has room again", "| 1\n", "| 50000\n", "| whole")
	if got := fleet.read("../effects") + fleet.read("../out/deploy/out"); got != "once\nwhole\n" {
		t.Errorf("the side effects and the artifact are %q", got)
	}
	fleet.awaitHealth(http.StatusOK, "ok")
}

func TestARunOnAServerWithAFullDiskCanBeCancelled(t *testing.T) {
	t.Parallel()
	fleet := newSmallDiskFleet(t)
	marker := rand.Text()
	fleet.writePipeline(fmt.Sprintf(`  slow: {image: host, run: 'echo "has" "begun"; `+
		`sh -c "sleep 999; : %s"'}`, marker))
	client := fleet.start("run").waitFor("has begun")
	makeRoom := fillDisk(t, fleet.disk, 0)
	// The new server takes over no run before it has room.
	fleet.process.kill()
	fleet.process, _ = fleet.server.startServer("--listen", strings.TrimPrefix(fleet.url, "http://"))
	fleet.mustRun("cancel", client.runID())
	awaitNoProcess(t, marker)
	makeRoom()
	client.exits(130)
}

func TestABlobThatDoesNotFitOnTheServerWaitsForRoom(t *testing.T) {
	t.Parallel()
	fleet := newSmallDiskFleet(t)
	fleet.writePipeline(fmt.Sprintf("  build: {image: host, run: head -c %d /dev/urandom > out, "+
		"artifacts: out}\n", tooLarge))
	makeRoom := fillDisk(t, fleet.disk, someRoom)
	client := fleet.start("run", "--json", "-o", "../out").waitFor("the server's disk is ")
	fleet.awaitHealth(http.StatusServiceUnavailable, "too full for what it has to store")
	makeRoom()
	requireText(t, client.exits(0).outcomes(), "build=ran@one")
	artifact := fleet.read("../out/build/out")
	if len(artifact) != tooLarge {
		t.Errorf("the artifact has %d bytes", len(artifact))
	}

	// This source can be sent, but not unpacked as well.
	fleet.writePipeline("  count: {image: host, run: wc -c large}\n")
	fleet.write("large", artifact)
	makeRoom = fillDisk(t, fleet.disk, someRoom)
	fleet.start("run").exits(3).waitFor("the server's disk is ")
	makeRoom()
	fleet.awaitHealth(http.StatusOK, "ok")
	makeRoom = fillDisk(t, fleet.disk, tooLarge+someRoom)
	client = fleet.start("run").waitFor(" is on ").waitFor("the server's disk is ")
	makeRoom()
	client.exits(0).waitFor(fmt.Sprint(tooLarge, " large"))
}

func TestACommitThatDoesNotFitInTheMirrorWaitsForRoom(t *testing.T) {
	t.Parallel()
	fleet := newSmallDiskFleet(t)
	fleet.write("ingot.yml", "on: {push: }\njobs: {count: {image: host, run: wc -c large}}\n")
	fleet.runTool("git", "init", "--initial-branch", "main")
	fleet.runTool("git", "add", ".")
	fleet.runTool("git", "commit", "--message", "Add a job")
	fleet.admin("repo", "connect", fleet.project, "--forge", "git", "--poll", "1s", "--project", "shop")

	makeRoom := fillDisk(t, fleet.disk, someRoom)
	noise := make([]byte, tooLarge)
	_, _ = rand.Read(noise)
	fleet.write("large", string(noise))
	fleet.runTool("git", "add", ".")
	fleet.runTool("git", "commit", "--message", "Add a large file")
	fleet.awaitHealth(http.StatusServiceUnavailable, "too full for what it has to store")
	fleet.start("start").exits(3).waitFor("the server's disk is ")

	makeRoom()
	var runs []api.Run
	eventually(t, func() error {
		runs = decode[struct{ Runs []api.Run }](t, fleet.mustRun("runs", "--json")).Runs
		if len(runs) != 1 {
			return fmt.Errorf("the runs are %v", runs)
		}
		return nil
	})
	fleet.start("attach", runs[0].ID).exits(0).waitFor(fmt.Sprint(tooLarge, " large"))
}

func TestAnAgentWithAFullDiskSaysSoAndRecovers(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	machine, disk := newMachineOnASmallDisk(t)
	fleet.startAgent(machine, "cramped", "--allow-host-jobs", "--min-free", "30MB")
	gate := filepath.Join(fleet.dir, "gate")
	fleet.writePipeline(fmt.Sprintf(`  talk: {image: host, run: 'echo "has" "begun"; %s; seq 50000'}`, awaitFile(gate)))
	client := fleet.start("run", "--json").waitFor("has begun")
	makeRoom := fillDisk(t, disk, 0)
	must(t, os.WriteFile(gate, nil, 0o600))
	// A host job may have had side effects, so it does not start again by itself.
	requireText(t, client.exits(3).outcomes(), "talk=lost@cramped")
	requireText(t, client.stderr.String(), "agent cramped", "no space left on device", "!"+fleet.home())

	again := fleet.start("rerun", client.runID(), "--json").
		waitFor("agent cramped could run it, but its disk has less than")
	makeRoom()
	requireText(t, again.exits(0).waitFor("| 50000").outcomes(), "talk=ran@cramped")
}
