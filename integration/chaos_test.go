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

// node is a replica or an agent, in a network of its own that hangs on the hub's bridge.
type node struct {
	*site
	port    string
	args    []string
	process *running
}

// cluster has PostgreSQL, a registry and the developer in the hub, at 10.7.0.1.
type cluster struct {
	*site
	hub              netns
	replicas, agents []*node
}

func (c *cluster) addNode(number int) *node {
	network := newNetns(c.t)
	n := &node{site: newMachine(c.t), port: fmt.Sprint("port", number)}
	c.hub.ip(fmt.Sprintf("link add %s type veth peer name eth0 netns %s", n.port, network.pid),
		"link set "+n.port+" master bridge up")
	network.ip("link set lo up", fmt.Sprintf("address add 10.7.0.%d/24 dev eth0", number), "link set eth0 up")
	n.prefix = network.enter()
	return n
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{hub: newNetns(t)}
	c.hub.ip("link set lo up", "link add bridge address 02:00:00:00:00:01 type bridge",
		"address add 10.7.0.1/24 dev bridge", "link set bridge up")
	postgres := servertest.StartPostgres(t, "10.7.0.1", c.hub.enter()...)
	database := "postgres://ingot@10.7.0.1/" + postgres.Create()
	c.site = newSite(t)
	c.write("../registry.yml", fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nstorage: {filesystem: {rootdirectory: %s/blobs}}\nhttp: {addr: '10.7.0.1:5000'}\n", c.dir))
	registry := exec.Command(c.hub.enter()[0],
		append(c.hub.enter()[1:], program(t, "docker-registry", "registry"), "serve",
			filepath.Join(c.dir, "registry.yml"))...)
	registry.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	launch(t, registry)

	addresses := []string{"https://10.7.0.2:7420", "https://10.7.0.3:7420"}
	certs, _ := c.makeCerts("10.7.0.2", "10.7.0.3")
	for i := range addresses {
		n := c.addNode(2 + i)
		n.args = []string{
			"server", "--listen", ":7420", "--database", database, "--blobs", "oci+http://10.7.0.1:5000/ingot",
			"--lease", "4s",
			"--secrets-key", filepath.Join(c.dir, "secrets.key"), "--tls-cert", filepath.Join(certs, "cert.pem"),
			"--tls-key", filepath.Join(certs, "key.pem"),
		}
		n.process, c.replicas = n.daemonize(n.args...).says(`"msg":"listening"`), append(c.replicas, n)
	}
	c.prefix = c.hub.enter()
	c.env = append(c.env, "INGOT_SERVER="+strings.Join(addresses, ","), "INGOT_CA="+filepath.Join(certs, "ca.pem"),
		"INGOT_TOKEN="+c.replicas[0].read(".home/admin-token"))
	c.write("../token", c.ok("admin", "token", "create", "--pool", "default"))
	for i := range 3 {
		n := c.addNode(4 + i)
		slices.Reverse(addresses)
		n.args = []string{
			"agent", "--server", strings.Join(addresses, ","), "--ca", filepath.Join(certs, "ca.pem"), "--token-file",
			filepath.Join(c.dir, "token"),
			"--name", fmt.Sprint("agent", i), "--slots", "2", "--allow-host-jobs", "--min-free", "1MB",
		}
		n.process, c.agents = n.daemonize(n.args...).says("it is online"), append(c.agents, n)
	}
	return c
}

// strike makes one fault, and returns the way to mend it.
func (c *cluster) strike(random *rand.Rand, counts map[string]int) (mend func()) {
	kind := "a replica"
	nodes := c.replicas
	if random.IntN(2) == 0 {
		kind = "an agent"
		nodes = c.agents
	}
	n := nodes[random.IntN(len(nodes))]
	if random.IntN(2) == 0 {
		counts["cut off "+kind]++
		// Its link stays up, so its packets vanish without a word.
		c.hub.ip("link set " + n.port + " nomaster")
		return func() { c.hub.ip("link set " + n.port + " master bridge") }
	}
	counts["killed "+kind]++
	n.process.kill()
	if random.IntN(2) == 0 {
		for _, pid := range workersIn(n.home()) {
			if worker, err := os.FindProcess(pid); err == nil {
				_ = worker.Kill()
			}
		}
	}
	return func() { n.process = n.daemonize(n.args...) }
}

const chaosLines = 30

// The jobs with side effects note each start in a file, and one of them notes if it finds another of its group at work.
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

func TestChaos(t *testing.T) {
	c := newCluster(t)
	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	effects := filepath.Join(c.dir, "effects")
	c.pipeline(fmt.Sprintf(chaosJobs, effects, chaosLines))
	c.ok("run")

	var clients []*running
	feed := func(duration time.Duration) {
		for deadline := time.Now().Add(duration); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
			if len(slices.DeleteFunc(slices.Clone(clients), (*running).hasEnded)) < 4 {
				clients = append(clients, c.start("run", "--json"))
			}
		}
	}
	counts := map[string]int{}
	for deadline := time.Now().Add(*chaosTime); time.Now().Before(deadline); {
		first := c.strike(random, counts)
		feed(time.Duration(random.IntN(3000)) * time.Millisecond)
		first()
		feed(500 * time.Millisecond)
		// This one outlasts a lease more often than not.
		second := c.strike(random, counts)
		feed(time.Duration(2000+random.IntN(6000)) * time.Millisecond)
		second()
	}

	for _, client := range clients {
		client.wait()
	}
	eventually(t, func() error {
		runs := decode[struct{ Runs []api.Run }](t, c.ok("runs", "--json", "--limit", "100")).Runs
		if i := slices.IndexFunc(runs, func(run api.Run) bool { return run.Status == api.Running }); i >= 0 {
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

func (r *running) hasEnded() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

var chaosLine = regexp.MustCompile(`(?m)^(\w+) +(>|\| line (\d+))`)

func checkChaosRun(t *testing.T, client *running, effects string, counts map[string]int) {
	display := client.stderr.String()
	if !runID.MatchString(display) {
		counts["runs not accepted"]++
		requireText(t, display, "the server")
		return
	}
	// Each attempt at a job counts from 1, and the one that passes to the end.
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
		case job.Status == "passed", job.Status == "lost" && hasEffects, job.Status == "skipped" &&
			job.Name == "deploy" && !happened:
		default:
			t.Errorf("%s has ended as %s:\n%s", job.Name, job.Status, display)
		}
	}
}
