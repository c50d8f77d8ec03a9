package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

var (
	chaosTime = flag.Duration("chaos", 25*time.Second, "how long the chaos test makes faults")
	chaosSeed = flag.Uint64("seed", 1, "which faults it makes")
)

// node is a replica or an agent. It has a network namespace of its own, which port connects to the hub's bridge.
type node struct {
	*testEnv
	port    string
	args    []string
	process *process
}

// testCluster is two replicas and three agents around a hub. The hub is a network namespace with the address 10.7.0.1,
// in which PostgreSQL, a registry and the developer's commands run.
type testCluster struct {
	*testEnv
	hub              netns
	replicas, agents []*node
}

// addNode returns a machine with the address 10.7.0.number, on which nothing runs yet.
func (c *testCluster) addNode(number int) *node {
	network := newNetns(c.t)
	member := &node{testEnv: newMachine(c.t), port: fmt.Sprint("port", number)}
	c.hub.ip(fmt.Sprintf("link add %s type veth peer name eth0 netns %s", member.port, network.pid),
		"link set "+member.port+" master bridge up")
	network.ip("link set lo up", fmt.Sprintf("address add 10.7.0.%d/24 dev eth0", number), "link set eth0 up")
	member.prefix = network.enter()
	return member
}

// newCluster starts all parts of a cluster, and waits until its agents are online.
func newCluster(t *testing.T) *testCluster {
	cluster := &testCluster{hub: newNetns(t)}
	cluster.hub.ip("link set lo up", "link add bridge address 02:00:00:00:00:01 type bridge",
		"address add 10.7.0.1/24 dev bridge", "link set bridge up")
	postgres := servertest.StartPostgres(t, "10.7.0.1", cluster.hub.enter()...)
	database := "postgres://ingot@10.7.0.1/" + postgres.Create()
	cluster.testEnv = newTestEnv(t)
	cluster.write("../registry.yml", fmt.Sprintf(`version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %s/blobs}}
http: {addr: '10.7.0.1:5000'}
`, cluster.dir))
	serve := append(cluster.hub.enter(), program(t, "docker-registry", "registry"), "serve",
		filepath.Join(cluster.dir, "registry.yml"))
	registry := exec.Command(serve[0], serve[1:]...)
	registry.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	startProcess(t, registry)

	addresses := []string{"https://10.7.0.2:7420", "https://10.7.0.3:7420"}
	certs, _ := cluster.makeCerts("10.7.0.2", "10.7.0.3")
	for i := range addresses {
		member := cluster.addNode(2 + i)
		member.args = []string{
			"server", "--listen", ":7420", "--database", database, "--blobs", "oci+http://10.7.0.1:5000/ingot",
			"--lease", "4s",
			"--secrets-key", filepath.Join(cluster.dir, "secrets.key"), "--tls-cert", filepath.Join(certs, "cert.pem"),
			"--tls-key", filepath.Join(certs, "key.pem"),
		}
		member.process = member.startService(member.args...).waitFor(`"msg":"listening"`)
		cluster.replicas = append(cluster.replicas, member)
	}
	cluster.prefix = cluster.hub.enter()
	cluster.vars = append(cluster.vars, "INGOT_SERVER="+strings.Join(addresses, ","),
		"INGOT_CA="+filepath.Join(certs, "ca.pem"),
		"INGOT_TOKEN="+cluster.replicas[0].read(".home/admin-token"))
	cluster.write("../token", cluster.mustRun("admin", "token", "create", "--pool", "default"))
	for i := range 3 {
		member := cluster.addNode(4 + i)
		slices.Reverse(addresses)
		member.args = []string{
			"agent", "--server", strings.Join(addresses, ","), "--ca", filepath.Join(certs, "ca.pem"), "--token-file",
			filepath.Join(cluster.dir, "token"),
			"--name", fmt.Sprint("agent", i), "--slots", "2", "--allow-host-jobs", "--min-free", "1MB",
		}
		member.process = member.startService(member.args...).waitFor("it is online")
		cluster.agents = append(cluster.agents, member)
	}
	return cluster
}

// injectFault cuts off or kills a random node, and adds the fault to counts. It returns a function that repairs the
// fault.
func (c *testCluster) injectFault(random *rand.Rand, counts map[string]int) (mend func()) {
	kind := "a replica"
	nodes := c.replicas
	if random.IntN(2) == 0 {
		kind = "an agent"
		nodes = c.agents
	}
	victim := nodes[random.IntN(len(nodes))]
	if random.IntN(2) == 0 {
		counts["cut off "+kind]++
		// The node's link stays up, so its packets vanish and it gets no error.
		c.hub.ip("link set " + victim.port + " nomaster")
		return func() { c.hub.ip("link set " + victim.port + " master bridge") }
	}
	counts["killed "+kind]++
	victim.process.kill()
	if random.IntN(2) == 0 {
		for _, pid := range workersIn(victim.home()) {
			if worker, err := os.FindProcess(pid); err == nil {
				_ = worker.Kill()
			}
		}
	}
	return func() { victim.process = victim.startService(victim.args...) }
}

// chaosLines is the number of lines that each of chaosJobs prints.
const chaosLines = 30

// chaosJobs is the pipeline of TestChaos. Its jobs with side effects record each of their starts in a file. The job
// deploy also records if it finds another job of its concurrency group at work.
const chaosJobs = `  build:
    env: {RUN: '${{ run.id }}'}
    run: for i in $(seq %[2]d); do echo line $i; sleep 0.03; done; echo "$RUN" > made
    artifacts: made
  test:
    needs: build
    env: {RUN: '${{ run.id }}'}
    run: test "$(cat made)" = "$RUN"; for i in $(seq %[2]d); do echo line $i; sleep 0.03; done
  notify:
    image: host
    env: {RUN: '${{ run.id }}'}
    run: echo "$RUN notify" >> %[1]s; for i in $(seq %[2]d); do echo line $i; sleep 0.1; done
  deploy:
    image: host
    needs: test
    concurrency: production
    env: {RUN: '${{ run.id }}'}
    run: |
      echo "$RUN deploy" >> %[1]s
      exec 9> %[1]s.lock; flock --nonblock 9 || echo "$RUN overlap" >> %[1]s
      for i in $(seq %[2]d); do echo line $i; sleep 0.05; done
`

// TestChaos keeps submitting runs while it kills and cuts off replicas and agents. Every accepted run must end, no
// log may have a gap, and no side effect may happen twice.
func TestChaos(t *testing.T) {
	cluster := newCluster(t)
	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	effects := filepath.Join(cluster.dir, "effects")
	cluster.writePipeline(fmt.Sprintf(chaosJobs, effects, chaosLines))
	cluster.mustRun("run")

	var clients []*process
	// feed keeps four runs going for the duration.
	feed := func(duration time.Duration) {
		deadline := time.Now().Add(duration)
		for time.Now().Before(deadline) {
			active := slices.DeleteFunc(slices.Clone(clients), (*process).hasEnded)
			if len(active) < 4 {
				clients = append(clients, cluster.start("run", "--json"))
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
	counts := map[string]int{}
	deadline := time.Now().Add(*chaosTime)
	for time.Now().Before(deadline) {
		repairFirst := cluster.injectFault(random, counts)
		feed(time.Duration(random.IntN(3000)) * time.Millisecond)
		repairFirst()
		feed(500 * time.Millisecond)
		// The second fault outlasts a lease more often than not.
		repairSecond := cluster.injectFault(random, counts)
		feed(time.Duration(2000+random.IntN(6000)) * time.Millisecond)
		repairSecond()
	}

	for _, client := range clients {
		client.wait()
	}
	eventually(t, func() error {
		runs := decode[struct{ Runs []api.Run }](t, cluster.mustRun("runs", "--json", "--limit", "100")).Runs
		i := slices.IndexFunc(runs, func(run api.Run) bool { return run.Status == api.Running })
		if i >= 0 {
			return fmt.Errorf("run %s has not ended", runs[i].ID)
		}
		return nil
	})
	done := contentOf(t, effects)
	for _, client := range clients {
		checkChaosRun(t, client, done, counts)
	}
	lines := strings.Split(strings.TrimSpace(done), "\n")
	slices.Sort(lines)
	if len(slices.Compact(slices.Clone(lines))) < len(lines) || strings.Contains(done, "overlap") {
		t.Errorf("a side effect has happened twice, or two at once:\n%s", strings.Join(lines, "\n"))
	}
	t.Logf("seed %d: %v", *chaosSeed, counts)
	if counts["runs passed"]+counts["runs lost"] == 0 {
		t.Error("no run was accepted")
	}
}

// chaosLine matches the start of a step, or a numbered line, in the output of a run of chaosJobs.
var chaosLine = regexp.MustCompile(`(?m)^(\w+) +(>|\| line (\d+))`)

// checkChaosRun checks the log and the outcomes of one run of TestChaos against the recorded side effects.
func checkChaosRun(t *testing.T, client *process, effects string, counts map[string]int) {
	display := client.stderr.String()
	if !runIDPattern.MatchString(display) {
		counts["runs not accepted"]++
		requireText(t, display, "the server")
		return
	}
	// Each attempt at a job counts from 1, and an attempt that passes counts up to chaosLines.
	last := map[string]int{}
	for _, match := range chaosLine.FindAllStringSubmatch(display, -1) {
		number, _ := strconv.Atoi(match[3])
		if number > 0 && number != last[match[1]]+1 {
			t.Errorf("the log of %s goes from line %d to %d:\n%s", match[1], last[match[1]], number, display)
		}
		last[match[1]] = number
	}
	document := client.document()
	counts["runs "+document.Status]++
	counts["jobs requeued"] += strings.Count(display, "; it will start again")
	for _, job := range document.Jobs {
		hasEffects := job.Name == "notify" || job.Name == "deploy"
		happened := strings.Contains(effects, client.runID()+" "+job.Name)
		switch {
		case job.Status == "passed" && (last[job.Name] != chaosLines || hasEffects && !happened):
			t.Errorf("%s has passed without all its lines, or without its effect:\n%s", job.Name, display)
		case job.Status == "passed",
			job.Status == "lost" && hasEffects,
			job.Status == "skipped" && job.Name == "deploy" && !happened:
			// These are the outcomes that a fault may lead to.
		default:
			t.Errorf("%s has ended as %s:\n%s", job.Name, job.Status, display)
		}
	}
}
