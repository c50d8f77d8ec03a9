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
	formatsDir = "testdata/formats"
	// stageDir is where fixtures are made and opened, so that they hold no path of a machine.
	stageDir = "/mnt"
	// century keeps a fixture from expiring.
	century      = "36500d"
	sealedSecret = "a-secret-of-the-fixture"
)

// stage has a tmpfs of its own at stageDir, which the test reaches through write and read.
type stage struct {
	*site
	enter []string
	// hasOlderKeys is true for a fixture whose results are misses today, as keys have another format.
	hasOlderKeys bool
}

func newStage(t *testing.T) stage {
	needEngine(t)
	disk := newSmallDisk(t, stageDir, 200<<20)
	return stage{site: &site{t: t, project: disk.path}, enter: disk.enter}
}

// machine runs commands in a folder of the stage, with another as its home, on a host called runner.
func (s stage) machine(home, folder string, network ...string) *site {
	m := &site{t: s.t, project: "/", env: append(baseEnv(s.t, stageDir), "INGOT_HOME="+filepath.Join(stageDir, home))}
	m.prefix = append(append(network, s.enter...), program(s.t, "unshare"), "--uts", "sh",
		"-ec", `busybox hostname runner; cd "$0"; exec "$@"`, filepath.Join(stageDir, folder))
	s.t.Cleanup(func() { m.start("daemon", "stop").wait() })
	return m
}

// fleet starts a server with an agent, in a network in which the usual port is free.
func (s stage) fleet(home string, agentArgs func(server *site) []string) (server *site, stop func()) {
	network := newNetns(s.t)
	network.ip("link set lo up")
	server = s.machine(home, "deploy", network.enter()...)
	serving, url := server.startServer("--retention", century, "--credential-life", century)
	args := append([]string{"agent", "--server", url, "--name", "builder", "--allow-host-jobs", "--min-free", "1MB"},
		agentArgs(server)...)
	agent := s.machine("agent", ".", network.enter()...).daemonize(args...).says("it is online")
	server.env = append(server.env, "INGOT_SERVER="+url, "INGOT_PROJECT=shop")
	return server, func() {
		for _, process := range []*running{agent, serving} {
			must(s.t, process.cmd.Process.Signal(syscall.SIGTERM))
			process.wait()
		}
	}
}

func TestMakeFormats(t *testing.T) {
	if *newFormats == "" {
		t.Skip("-formats VERSION makes a fixture")
	}
	target := filepath.Join(formatsDir, *newFormats+".tar.gz")
	if _, err := os.Stat(target); err == nil {
		t.Fatalf("%s exists. Once a version is released, its fixture must never change; before that, remove the file",
			target)
	}
	s := newStage(t)
	s.makeHome()
	s.makeServer()
	// What is not a stored format goes, and so do BusyBox's layers, which no cached run reads.
	for _, pattern := range []string{
		"*/daemon", "*/store/tmp", "*/store/leases", "agent/store", "agent/agents/*/agent.log", "server/store",
		"server/runs", "server/server/scratch", "server/server/reserve", "server/admin-token", "token",
	} {
		for _, path := range globbed(filepath.Join(s.project, pattern)) {
			must(t, os.RemoveAll(path))
		}
	}
	must(t, filepath.Walk(s.project+"/", func(path string, info fs.FileInfo, err error) error {
		if err == nil && strings.Contains(path, "/blobs/") && info.Size() > 100e3 {
			err = os.Remove(path)
		}
		return err
	}))
	if path := fileWith(s.project+"/", os.TempDir()+"/"+t.Name()); path != "" {
		t.Fatalf("%s holds a path of this machine", path)
	}
	timeCommand(t, exec.Command("tar", "--create", "--gzip", "--sort=name", "--numeric-owner", "--file", target,
		"--directory", s.project, "."))
}

func (s stage) makeHome() {
	registry, stop := startRegistry(s.t, s.t.TempDir(), false)
	defer stop()
	registry.push(s.t, "small:1")
	for name, content := range map[string]string{
		"home/config.yml": "version: 1\nparallel: 2\ndisk-budget: 1GB\ntrust-keys: ../ci.pub\nevidence-retention: " +
			century + "\n",
		"policy.yml":   "version: 1\nkeys: {ci: ci.pub}\nrules:\n  trusted: run.scope == \"trusted\"\n  tested: jobs.build.reports.tests.passed == 1\n",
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
	m := s.machine("home", "shop")
	m.env = append(m.env, "INGOT_MIRRORS=registry.example.com="+registry.host)
	m.ok("key", "generate", "../ci")
	m.ok("image", "import", "notes:1", "../notes")
	m.ok("lock")
	// The second run reuses the first, and follows it in the log.
	for range 2 {
		m.ok("run", "--locked", "--scope", "trusted", "--sign-key", "../ci.key", "--shared-cache", "../shared",
			"--evidence", "../evidence", "-o", "../out")
	}
	m.ok("daemon", "stop")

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

func (s stage) makeServer() {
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
	server, stop := s.fleet("server", func(server *site) []string {
		s.write("token", server.ok("admin", "token", "create", "--pool", "default"))
		return []string{"--token-file", "token"}
	})
	defer stop()
	secret := server.command("admin", "secret", "set", "DEPLOY_KEY", "--environment", "production")
	secret.Stdin = strings.NewReader(sealedSecret)
	launch(s.t, secret).exits(0)
	server.ok("admin", "environment", "set", "production", "--policy", "policy.yml")
	server.ok("run", "deploy")
	server.ok("server", "backup", "../backup.tar")
}
