package integration

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh/agent"

	"github.com/ingot-ci/ingot/internal/daemon/jobnet"
)

func TestHostLoopbackNeedsASetting(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "the host\n")
	}))
	defer server.Close()
	env.writePipeline(fmt.Sprintf(`  probe:
    reuse: false
    run: for host in 127.0.0.1 host.ingot.internal; do echo $host $(wget -qO- http://$host:%d/ 2>/dev/null || echo refused); done
`, server.Listener.Addr().(*net.TCPAddr).Port))
	env.start("run").exits(0).waitFor("127.0.0.1 refused\n").waitFor("host.ingot.internal refused\n")
	env.vars = append(env.vars, "INGOT_HOST_LOOPBACK=true")
	env.start("run").exits(0).waitFor("127.0.0.1 refused\n").waitFor("host.ingot.internal the host\n")
}

func TestABuildDownloadsFromLoopbackOnlyWithTheHostsLeave(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		if r.URL.Path != "/file" {
			http.Redirect(w, r, "/file", http.StatusFound)
		}
	}))
	defer server.Close()
	env.writePipeline("  image: {build: {}}\n")
	add := func(host string, args ...string) *process {
		env.write("Dockerfile",
			fmt.Sprintf("FROM scratch\nADD http://%s:%d/moved /\n", host, server.Listener.Addr().(*net.TCPAddr).Port))
		return env.start(append([]string{"run"}, args...)...)
	}
	add("127.0.0.1").exits(1).waitFor("denied by policy")
	add("[::ffff:127.0.0.1]").exits(1).waitFor("denied by policy")
	certs, client := env.makeCerts("127.0.0.1")
	remote, _ := newTestEnv(t).serve("127.0.0.1:0", certs)
	env.vars = append(env.vars, "INGOT_HOST_LOOPBACK=true")
	add("127.0.0.1", "--host", remote, "--tls", client).exits(1).waitFor("denied by policy")
	if asked.Load() {
		t.Error("a build has reached the server")
	}
	add("127.0.0.1").exits(0)
}

func TestStepsAndBuildsKeepTheHostsProxy(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, "proxied", r.URL)
	}))
	defer proxy.Close()
	env.write("Dockerfile", "FROM small:1\nRUN wget -qO- http://build.invalid/\n")
	env.writePipeline(`  step: {downloads: step.invalid, run: 'wget -qO- http://step.invalid/; echo $HTTP_PROXY'}
  image: {build: {}}
`)
	plain := env.vars
	env.vars = append(env.vars, "http_proxy=http://user:proxy-password@"+proxy.Listener.Addr().String())
	env.start("run").exits(0).waitFor("proxied http://step.invalid/").
		waitFor("proxied http://build.invalid/").waitFor("http://user:***@host.ingot.internal:")
	if path := fileWith(env.home(), "proxy-password"); path != "" {
		t.Errorf("%s holds the proxy's password", path)
	}
	env.vars = plain
	env.start("run").exits(0).waitFor("2 cached")
}

func TestJobsCannotReachEachOthersServices(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	// The second job's service has the same address as the first job's, but nothing listens on its port.
	env.writePipeline(`  has:
    services: {db: {image: "small:1", command: "httpd -f -p 5432", ready: nc 127.0.0.1 5432 </dev/null}}
    run: nc db 5432 </dev/null; grep db /etc/hosts; ` + barrier.command() + `
  lacks:
    services: {db: {image: "small:1", command: sleep 9999}}
    run: grep db /etc/hosts; nc db 5432 </dev/null || echo unreachable
`)
	has := env.start("run", "has")
	barrier.awaitArrivals(t, 1)
	env.start("run", "lacks").exits(0).waitFor("| unreachable")
	barrier.open()
	has.exits(0)
	if !strings.HasPrefix(env.mustRun("logs", "lacks"), env.mustRun("logs", "has")) {
		t.Error("the two services have different addresses, so this proves nothing")
	}
}

// TestStepsReachTheOutside uses, as the outside, an address in a network namespace that holds only this test.
// Package jobnet tests that the name server answers.
func TestStepsReachTheOutside(t *testing.T) {
	t.Parallel()
	needRoot(t)
	env := newTestEnv(t)
	env.writePipeline(`  fetch: {run: 'wget -qO- http://198.51.100.7:8080/page; cat /etc/resolv.conf'}
  cut: {network: none, run: 'wget -qO- http://198.51.100.7:8080/page || echo cut off'}
`)
	env.write("page", "from outside\n")
	env.write("resolv.conf", "nameserver 127.0.0.53\nsearch corp.test\n")
	cmd := env.command()
	cmd.Path = program(t, "unshare")
	cmd.Args = []string{"unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", `
		busybox ip link set lo up
		busybox ip address add 198.51.100.7/32 dev lo
		mount --bind resolv.conf /etc/resolv.conf
		busybox httpd -p 198.51.100.7:8080
		trap 'ingot daemon stop' EXIT
		ingot run`}
	startProcess(t, cmd).exits(0).waitFor("| from outside").
		waitFor("| cut off").waitFor("| nameserver " + jobnet.Gateway.String()).waitFor("| search corp.test")
}

func TestSSHAgentIsForwarded(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	keys := agent.NewKeyring()
	must(t, keys.Add(agent.AddedKey{
		PrivateKey: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
		Comment:    "the-callers-key",
	}))
	dir, err := os.MkdirTemp(fixtureDir, "")
	must(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "agent"))
	must(t, err)
	defer listener.Close()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
	program(t, "ssh-add")
	env.mustRun("image", "import", "ssh:1", sshRoot(t))
	env.vars = append(env.vars, "SSH_AUTH_SOCK="+listener.Addr().String())
	env.writePipeline(`  with: {image: 'ssh:1', user: app, ssh: true, run: ssh-add -l}
  without: {run: 'test -z "$SSH_AUTH_SOCK"'}
`)
	env.start("run").exits(0).waitFor("the-callers-key")
	env.start("run").exits(0).waitFor("1 passed, 1 cached")
}

var sshRoot = fixture("ssh", "scripts/rootfs", "$OUT", "ssh-add")
