package integration

import (
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

var newFormats = flag.String("formats", "", "store what this build writes as the fixture of that `version`")

const (
	// formatsDir has an archive for each version, of all that the version stores.
	formatsDir = "testdata/formats"
	// stageDir is where fixtures are made and opened, so that they hold no path of a machine.
	stageDir = "/mnt"
	// century is a lifetime that keeps a fixture from expiring.
	century      = "36500d"
	sealedSecret = "a-secret-of-the-fixture"
)

// stagingArea is where a fixture is made or opened: a tmpfs at stageDir, in a mount namespace of its own. The test
// reaches it through write and read, and commands through the prefix enter.
type stagingArea struct {
	*testEnv
	enter []string
	// hasOlderKeys is true for a fixture whose results are misses today, as keys have another format.
	hasOlderKeys bool
}

func newStagingArea(t *testing.T) stagingArea {
	needEngine(t)
	disk := newSmallDisk(t, stageDir, 200<<20)
	return stagingArea{testEnv: &testEnv{t: t, project: disk.path}, enter: disk.enter}
}

// machine returns an environment whose commands run in a folder of the staging area, with another of its folders as
// their home, on a host called runner. network is a prefix that enters a network namespace.
func (s stagingArea) machine(home, folder string, network ...string) *testEnv {
	machine := &testEnv{
		t:       s.t,
		project: "/",
		vars:    append(baseEnv(s.t, stageDir), "INGOT_HOME="+filepath.Join(stageDir, home)),
	}
	machine.prefix = append(append(network, s.enter...), program(s.t, "unshare"), "--uts", "sh",
		"-ec", `busybox hostname runner; cd "$0"; exec "$@"`, filepath.Join(stageDir, folder))
	s.t.Cleanup(func() { machine.start("daemon", "stop").wait() })
	return machine
}

// startFleet starts a server and an agent, in a network namespace in which the usual port is free.
func (s stagingArea) startFleet(home string, agentArgs func(server *testEnv) []string) (server *testEnv, stop func()) {
	network := newNetns(s.t)
	network.ip("link set lo up")
	server = s.machine(home, "deploy", network.enter()...)
	serving, url := server.startServer("--retention", century, "--credential-life", century)
	args := append([]string{"agent", "--server", url, "--name", "builder", "--allow-host-jobs", "--min-free", "1MB"},
		agentArgs(server)...)
	agent := s.machine("agent", ".", network.enter()...).startService(args...).waitFor("it is online")
	server.vars = append(server.vars, "INGOT_SERVER="+url, "INGOT_PROJECT=shop")
	return server, func() {
		for _, service := range []*process{agent, serving} {
			must(s.t, service.cmd.Process.Signal(syscall.SIGTERM))
			service.wait()
		}
	}
}

// TestMakeFormats writes a new archive to formatsDir, if the flag -formats asks for one.
func TestMakeFormats(t *testing.T) {
	if *newFormats == "" {
		t.Skip("-formats VERSION makes a fixture")
	}
	target := filepath.Join(formatsDir, *newFormats+".tar.gz")
	if _, err := os.Stat(target); err == nil {
		t.Fatalf("%s exists. Once a version is released, its fixture must never change; before that, remove the file",
			target)
	}
	staging := newStagingArea(t)
	staging.makeHome()
	staging.makeServer()
	// The archive leaves out what is not a stored format, and BusyBox's layers, which no cached run reads.
	for _, pattern := range []string{
		"*/daemon", "*/store/tmp", "*/store/leases", "agent/store", "agent/agents/*/agent.log", "server/store",
		"server/runs", "server/server/scratch", "server/server/reserve", "server/admin-token", "token",
	} {
		for _, path := range glob(filepath.Join(staging.project, pattern)) {
			must(t, os.RemoveAll(path))
		}
	}
	must(t, filepath.Walk(staging.project+"/", func(path string, info fs.FileInfo, err error) error {
		if err == nil && strings.Contains(path, "/blobs/") && info.Size() > 100e3 {
			err = os.Remove(path)
		}
		return err
	}))
	if path := fileWith(staging.project+"/", os.TempDir()+"/"+t.Name()); path != "" {
		t.Fatalf("%s holds a path of this machine", path)
	}
	timeCommand(t, exec.Command("tar", "--create", "--gzip", "--sort=name", "--numeric-owner", "--file", target,
		"--directory", staging.project, "."))
}

// makeHome writes what a user's machine stores: a home, a lock, a shared cache, keys, evidence and a signed release.
func (s stagingArea) makeHome() {
	registry, stop := startRegistry(s.t, s.t.TempDir(), false)
	defer stop()
	registry.push(s.t, "small:1")
	for name, content := range map[string]string{
		"home/config.yml": "version: 1\nparallel: 2\ndisk-budget: 1GB\ntrust-keys: ../ci.pub\nevidence-retention: " +
			century + "\n",
		"policy.yml": `version: 1
keys: {ci: ci.pub}
rules:
  trusted: run.scope == "trusted"
  tested: jobs.build.reports.tests.passed == 1
`,
		"notes/readme": "an image of one file\n",
		"shop/main":    "one\n",
		"shop/ingot.yml": `version: 1
name: shop
defaults: {image: 'registry.example.com/small:1', network: none, platform: linux/` + runtime.GOARCH + `}
jobs:
  build:
    inputs: main
    caches: {warm: /warm}
    steps:
      - cp main /warm; echo prepared
      - cp main app; echo '<testsuite><testcase name="a"/></testsuite>' > tests.xml; echo version=1.0 >> $INGOT_OUTPUT
    artifacts: app
    reports: {junit: tests.xml}
  package: {needs: build, inputs: [], run: tr a-z A-Z < app | tee app.pkg, artifacts: app.pkg}
`,
	} {
		s.write(name, content)
	}
	machine := s.machine("home", "shop")
	machine.vars = append(machine.vars, "INGOT_MIRRORS=registry.example.com="+registry.host)
	machine.mustRun("key", "generate", "../ci")
	machine.mustRun("image", "import", "notes:1", "../notes")
	machine.mustRun("lock")
	// The second run reuses the first, and follows it in the log.
	for range 2 {
		machine.mustRun("run", "--locked", "--scope", "trusted", "--sign-key", "../ci.key",
			"--shared-cache", "../shared",
			"--evidence", "../evidence", "-o", "../out")
	}
	machine.mustRun("daemon", "stop")

	key, err := signing.Read(filepath.Join(s.project, "ci.key"))
	must(s.t, err)
	signed, err := release.Release{
		Version:  "v1.2.3",
		Platform: "linux/amd64",
		Digest:   digest.FromString("program"),
		Size:     7,
	}.Sign(key)
	must(s.t, err)
	s.write("release.json", string(signed))
}

// makeServer writes what a fleet stores after one deployment: a server's state, its backup and an agent's identity.
func (s stagingArea) makeServer() {
	s.write("deploy/policy.yml", "version: 1\nrules: {built: jobs.build.status == \"passed\"}\n")
	s.write("deploy/ingot.yml", `name: shop
defaults: {image: host, inputs: []}
jobs:
  build: {run: echo one | tee app, artifacts: app}
  deploy:
    needs: build
    environment: production
    secrets: DEPLOY_KEY
    run: echo deployed $(cat app) with $(printf %s "$DEPLOY_KEY" | sha256sum)
`)
	server, stop := s.startFleet("server", func(server *testEnv) []string {
		s.write("token", server.mustRun("admin", "token", "create", "--pool", "default"))
		return []string{"--token-file", "token"}
	})
	defer stop()
	secret := server.command("admin", "secret", "set", "DEPLOY_KEY", "--environment", "production")
	secret.Stdin = strings.NewReader(sealedSecret)
	startProcess(s.t, secret).exits(0)
	server.mustRun("admin", "environment", "set", "production", "--policy", "policy.yml")
	server.mustRun("run", "deploy")
	server.mustRun("server", "backup", "../backup.tar")
}
