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
	s := newSite(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "the host\n")
	}))
	defer server.Close()
	s.pipeline(fmt.Sprintf(`  probe:
    reuse: false
    run: for host in 127.0.0.1 host.ingot.internal; do echo $host $(wget -qO- http://$host:%d/ 2>/dev/null || echo refused); done
`, server.Listener.Addr().(*net.TCPAddr).Port))
	s.start("run").exits(0).says("127.0.0.1 refused\n").says("host.ingot.internal refused\n")
	s.env = append(s.env, "INGOT_HOST_LOOPBACK=true")
	s.start("run").exits(0).says("127.0.0.1 refused\n").says("host.ingot.internal the host\n")
}

func TestABuildDownloadsFromLoopbackOnlyWithTheHostsLeave(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		if r.URL.Path != "/file" {
			http.Redirect(w, r, "/file", http.StatusFound)
		}
	}))
	defer server.Close()
	s.pipeline("  image: {build: {}}\n")
	add := func(host string, args ...string) *running {
		s.write("Dockerfile",
			fmt.Sprintf("FROM scratch\nADD http://%s:%d/moved /\n", host, server.Listener.Addr().(*net.TCPAddr).Port))
		return s.start(append([]string{"run"}, args...)...)
	}
	add("127.0.0.1").exits(1).says("denied by policy")
	add("[::ffff:127.0.0.1]").exits(1).says("denied by policy")
	certs, client := s.makeCerts("127.0.0.1")
	remote, _ := newSite(t).serve("127.0.0.1:0", certs)
	s.env = append(s.env, "INGOT_HOST_LOOPBACK=true")
	add("127.0.0.1", "--host", remote, "--tls", client).exits(1).says("denied by policy")
	if asked.Load() {
		t.Error("a build has reached the server")
	}
	add("127.0.0.1").exits(0)
}

func TestStepsAndBuildsKeepTheHostsProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(w, "proxied", r.URL)
	}))
	defer proxy.Close()
	s.write("Dockerfile", "FROM small:1\nRUN wget -qO- http://build.invalid/\n")
	s.pipeline("  step: {downloads: step.invalid, run: 'wget -qO- http://step.invalid/; echo $HTTP_PROXY'}\n  image: {build: {}}\n")
	plain := s.env
	s.env = append(s.env, "http_proxy=http://user:proxy-password@"+proxy.Listener.Addr().String())
	s.start("run").exits(0).says("proxied http://step.invalid/").
		says("proxied http://build.invalid/").says("http://user:***@host.ingot.internal:")
	if path := fileWith(s.home(), "proxy-password"); path != "" {
		t.Errorf("%s holds the proxy's password", path)
	}
	s.env = plain
	s.start("run").exits(0).says("2 cached")
}

func TestJobsCannotReachEachOthersServices(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	// The second job has nothing on the port, at the very address where the first one has.
	s.pipeline(`  has:
    services: {db: {image: "small:1", command: "httpd -f -p 5432", ready: nc 127.0.0.1 5432 </dev/null}}
    run: nc db 5432 </dev/null; grep db /etc/hosts; ` + g.command() + `
  lacks:
    services: {db: {image: "small:1", command: sleep 9999}}
    run: grep db /etc/hosts; nc db 5432 </dev/null || echo unreachable
`)
	has := s.start("run", "has")
	g.awaitArrivals(t, 1)
	s.start("run", "lacks").exits(0).says("| unreachable")
	g.open()
	has.exits(0)
	if !strings.HasPrefix(s.ok("logs", "lacks"), s.ok("logs", "has")) {
		t.Error("the two services have different addresses, so this proves nothing")
	}
}

// The outside is an address in a network namespace that holds only this test.
// Package jobnet tests that the name server answers.
func TestStepsReachTheOutside(t *testing.T) {
	t.Parallel()
	needRoot(t)
	s := newSite(t)
	s.pipeline("  fetch: {run: 'wget -qO- http://198.51.100.7:8080/page; cat /etc/resolv.conf'}\n  cut: {network: none, run: 'wget -qO- http://198.51.100.7:8080/page || echo cut off'}\n")
	s.write("page", "from outside\n")
	s.write("resolv.conf", "nameserver 127.0.0.53\nsearch corp.test\n")
	cmd := s.command()
	cmd.Path = program(t, "unshare")
	cmd.Args = []string{"unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", `
		busybox ip link set lo up
		busybox ip address add 198.51.100.7/32 dev lo
		mount --bind resolv.conf /etc/resolv.conf
		busybox httpd -p 198.51.100.7:8080
		trap 'ingot daemon stop' EXIT
		ingot run`}
	launch(t, cmd).exits(0).says("| from outside").
		says("| cut off").says("| nameserver " + jobnet.Gateway.String()).says("| search corp.test")
}

func TestSSHAgentIsForwarded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	keys := agent.NewKeyring()
	must(t, keys.Add(agent.AddedKey{
		PrivateKey: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
		Comment:    "the-callers-key",
	}))
	dir, err := os.MkdirTemp(shared, "")
	must(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "agent"))
	must(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = agent.ServeAgent(keys, conn) }()
		}
	}()
	program(t, "ssh-add")
	s.ok("image", "import", "ssh:1", sshRoot(t))
	s.env = append(s.env, "SSH_AUTH_SOCK="+listener.Addr().String())
	s.pipeline("  with: {image: 'ssh:1', user: app, ssh: true, run: ssh-add -l}\n  without: {run: 'test -z \"$SSH_AUTH_SOCK\"'}\n")
	s.start("run").exits(0).says("the-callers-key")
	s.start("run").exits(0).says("1 passed, 1 cached")
}

var sshRoot = fixture("ssh", "scripts/rootfs", "$OUT", "ssh-add")
