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

// Room to spare for small files, and the size of a file that does not fit into it.
const someRoom, tooLarge = 6 << 20, 10 << 20

// newMachineOnASmallDisk has its home on that disk.
func newMachineOnASmallDisk(t *testing.T) (*site, smallDisk) {
	machine := newMachine(t)
	must(t, os.MkdirAll(machine.home(), 0o700))
	disk := newSmallDisk(t, machine.home(), 96<<20)
	machine.prefix = disk.enter
	return machine, disk
}

// crampedFleet has its server on a small disk, and an agent for host jobs.
type crampedFleet struct {
	*fleet
	disk smallDisk
}

func newCrampedFleet(t *testing.T) crampedFleet {
	server, disk := newMachineOnASmallDisk(t)
	f := &fleet{server: server, site: newSite(t)}
	f.process, f.url = server.startServer("--listen", freeAddress(t, "127.0.7.9"))
	f.env = append(f.env, "INGOT_SERVER="+f.url, "INGOT_TOKEN="+f.admin("token", "create", "--project", "shop"))
	f.startAgent(newMachine(t), "one", "--allow-host-jobs")
	return crampedFleet{f, disk}
}

// fillDisk returns the function that makes room again.
func fillDisk(t testing.TB, disk smallDisk, spare int64) func() {
	t.Helper()
	free, err := disk.fill(spare)
	must(t, err)
	return func() { must(t, free()) }
}

// awaitHealth waits until /healthz answers with a status and a text.
func (f *fleet) awaitHealth(status int, text string) {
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

// awaitFile is a line of a host job's script that waits until the test has made a file.
func awaitFile(path string) string { return fmt.Sprintf("until test -e %s; do sleep 0.05; done", path) }

func TestAServerWithAFullDiskSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	f := newCrampedFleet(t)
	gate := filepath.Join(f.dir, "gate")
	effects := filepath.Join(f.dir, "effects")
	f.pipeline(fmt.Sprintf(`  deploy:
    image: host
    run: |
      echo "has" "begun"; %s
      seq 50000; echo whole > out; echo once >> %s
    artifacts: out
  next: {image: host, needs: deploy, run: cat out}
`, awaitFile(gate), effects))
	client := f.start("run", "--json", "-o", "../out").says("has begun")

	makeRoom := fillDisk(t, f.disk, 0)
	client.says("the server's disk is full")
	f.awaitHealth(http.StatusServiceUnavailable, "the server's disk is full")
	refused := f.start("run").exits(3).stderr.String()
	requireText(t, refused, "the server's disk is full", "!"+f.home())
	requireText(t, f.admin("agent", "list"), "one")
	must(t, os.WriteFile(gate, nil, 0o600))
	eventually(t, func() error {
		_, err := os.Stat(effects)
		return err
	})

	// It also starts on a full disk.
	f.process.kill()
	f.process, _ = f.server.startServer("--listen", strings.TrimPrefix(f.url, "http://"))
	f.awaitHealth(http.StatusServiceUnavailable, "the server's disk is full")

	makeRoom()
	requireText(t, client.exits(0).fates(), "deploy=ran@one next=ran@one")
	requireText(t, client.stderr.String(), "the server has room again", "| 1\n", "| 50000\n", "| whole")
	if got := f.read("../effects") + f.read("../out/deploy/out"); got != "once\nwhole\n" {
		t.Errorf("the side effects and the artifact are %q", got)
	}
	f.awaitHealth(http.StatusOK, "ok")
}

func TestARunOnAServerWithAFullDiskCanBeCancelled(t *testing.T) {
	t.Parallel()
	f := newCrampedFleet(t)
	marker := rand.Text()
	f.pipeline(fmt.Sprintf(`  slow: {image: host, run: 'echo "has" "begun"; sh -c "sleep 999; : %s"'}`, marker))
	client := f.start("run").says("has begun")
	makeRoom := fillDisk(t, f.disk, 0)
	// The new server takes charge of no run before it has room.
	f.process.kill()
	f.process, _ = f.server.startServer("--listen", strings.TrimPrefix(f.url, "http://"))
	f.ok("cancel", client.runID())
	noProcessWith(t, marker)
	makeRoom()
	client.exits(130)
}

func TestABlobThatDoesNotFitOnTheServerWaitsForRoom(t *testing.T) {
	t.Parallel()
	f := newCrampedFleet(t)
	f.pipeline(fmt.Sprintf("  build: {image: host, run: head -c %d /dev/urandom > out, artifacts: out}\n", tooLarge))
	makeRoom := fillDisk(t, f.disk, someRoom)
	client := f.start("run", "--json", "-o", "../out").says("the server's disk is ")
	f.awaitHealth(http.StatusServiceUnavailable, "too full for what it has to store")
	makeRoom()
	requireText(t, client.exits(0).fates(), "build=ran@one")
	artifact := f.read("../out/build/out")
	if len(artifact) != tooLarge {
		t.Errorf("the artifact has %d bytes", len(artifact))
	}

	// This source can be sent, but not unpacked as well.
	f.pipeline("  count: {image: host, run: wc -c large}\n")
	f.write("large", artifact)
	makeRoom = fillDisk(t, f.disk, someRoom)
	f.start("run").exits(3).says("the server's disk is ")
	makeRoom()
	f.awaitHealth(http.StatusOK, "ok")
	makeRoom = fillDisk(t, f.disk, tooLarge+someRoom)
	client = f.start("run").says(" is on ").says("the server's disk is ")
	makeRoom()
	client.exits(0).says(fmt.Sprint(tooLarge, " large"))
}

func TestACommitThatDoesNotFitInTheMirrorWaitsForRoom(t *testing.T) {
	t.Parallel()
	f := newCrampedFleet(t)
	f.write("ingot.yml", "on: {push: }\njobs: {count: {image: host, run: wc -c large}}\n")
	f.runTool("git", "init", "--initial-branch", "main")
	f.runTool("git", "add", ".")
	f.runTool("git", "commit", "--message", "Add a job")
	f.admin("repo", "connect", f.project, "--forge", "git", "--poll", "1s", "--project", "shop")

	makeRoom := fillDisk(t, f.disk, someRoom)
	noise := make([]byte, tooLarge)
	_, _ = rand.Read(noise)
	f.write("large", string(noise))
	f.runTool("git", "add", ".")
	f.runTool("git", "commit", "--message", "Add a large file")
	f.awaitHealth(http.StatusServiceUnavailable, "too full for what it has to store")
	f.start("start").exits(3).says("the server's disk is ")

	makeRoom()
	var runs []api.Run
	eventually(t, func() error {
		runs = decode[struct{ Runs []api.Run }](t, f.ok("runs", "--json")).Runs
		if len(runs) != 1 {
			return fmt.Errorf("the runs are %v", runs)
		}
		return nil
	})
	f.start("attach", runs[0].ID).exits(0).says(fmt.Sprint(tooLarge, " large"))
}

func TestAnAgentWithAFullDiskSaysSoAndRecovers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	machine, disk := newMachineOnASmallDisk(t)
	f.startAgent(machine, "cramped", "--allow-host-jobs", "--min-free", "30MB")
	gate := filepath.Join(f.dir, "gate")
	f.pipeline(fmt.Sprintf(`  talk: {image: host, run: 'echo "has" "begun"; %s; seq 50000'}`, awaitFile(gate)))
	client := f.start("run", "--json").says("has begun")
	makeRoom := fillDisk(t, disk, 0)
	must(t, os.WriteFile(gate, nil, 0o600))
	// A host job may have had side effects, so it does not start again by itself.
	requireText(t, client.exits(3).fates(), "talk=lost@cramped")
	requireText(t, client.stderr.String(), "agent cramped", "no space left on device", "!"+f.home())

	again := f.start("rerun", client.runID(), "--json").says("agent cramped could run it, but its disk has less than")
	makeRoom()
	requireText(t, again.exits(0).says("| 50000").fates(), "talk=ran@cramped")
}
