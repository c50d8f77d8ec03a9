package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// This file starts the build hosts that the tests use.

var (
	buildctl  = fixture("stock/buildctl", "go", "build", "-o", "$OUT", "github.com/moby/buildkit/cmd/buildctl")
	buildkitd = fixture("stock/buildkitd", "go", "build", "-o", "$OUT", "github.com/moby/buildkit/cmd/buildkitd")
)

const cniPlugins = "/usr/lib/cni"

// shortDir is for sockets, whose paths must be short.
func shortDir(t testing.TB) string {
	dir, err := os.MkdirTemp(shared, "")
	must(t, err)
	return dir
}

// isolated runs a program in namespaces that take its containers, mounts and,
// with CLONE_NEWNET, bridges and firewall rules with them, however it ends.
func isolated(t testing.TB, flags uintptr, args ...string) *running {
	t.Helper()
	const script = `mount -n -t proc proc /proc; mount -n -t tmpfs tmpfs /run; exec "$@"`
	cmd := exec.Command("sh", slices.Concat([]string{"-ec", script, "sh"}, args)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | flags, Unshareflags: syscall.CLONE_NEWNS}
	process := launch(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s:\n%s", args[0], process.stderr.String())
		}
	})
	return process
}

// startStock runs a stock buildkitd. With a bridge, it has a network of its own.
func startStock(t testing.TB, bridge bool, args ...string) (address string, process *running) {
	t.Helper()
	needRoot(t)
	dir := shortDir(t)
	address = "unix://" + filepath.Join(dir, "sock")
	cgroup := "ingot-stock-" + filepath.Base(dir)
	t.Cleanup(func() {
		for _, pattern := range []string{"/buildkit/*", "/buildkit", ""} {
			groups, _ := filepath.Glob("/sys/fs/cgroup/*/" + cgroup + pattern)
			more, _ := filepath.Glob("/sys/fs/cgroup/" + cgroup + pattern)
			for _, group := range slices.Concat(groups, more) {
				os.Remove(group)
			}
		}
		must(t, os.RemoveAll(dir))
	})
	config := filepath.Join(dir, "buildkitd.toml")
	must(t, os.WriteFile(config, fmt.Appendf(nil,
		"[worker.oci]\ndefaultCgroupParent = %q\ncniBinaryPath = %q\n[worker.containerd]\nenabled = false\n", cgroup,
		cniPlugins), 0o600))
	args = append([]string{buildkitd(t), "--config", config, "--root", filepath.Join(dir, "root"), "--addr", address},
		args...)
	if !bridge {
		return address, isolated(t, 0, append(args, "--oci-worker-net", "host")...).says("running server on")
	}
	program(t, "iptables")
	program(t, cniPlugins+"/bridge")
	// The plugins keep their leases there.
	args = append([]string{"sh", "-ec", `mount -n -t tmpfs tmpfs /var/lib; exec "$@"`, "sh"}, args...)
	return address, isolated(t, syscall.CLONE_NEWNET, append(args, "--oci-worker-net", "bridge")...).
		says("running server on")
}

// freeAddress is for a program that cannot be given port 0. On an address of its own, no other test takes its port.
func freeAddress(t testing.TB, ip string) string {
	listener, err := net.Listen("tcp", ip+":0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// makeCerts returns the folders for a host at the addresses, and for its clients.
func (s *site) makeCerts(names ...string) (host, client string) {
	dir := filepath.Join(s.dir, "certs")
	s.ok(append([]string{"daemon", "certs", dir}, names...)...)
	return filepath.Join(dir, names[0]), filepath.Join(dir, "client")
}

// serve makes the site a build host on TCP.
func (s *site) serve(listen, certs string) (address string, process *running) {
	process = s.start("daemon", "serve", "--listen", listen, "--tls", certs).says("listening on")
	return regexp.MustCompile(`tcp://\S+`).FindString(process.stderr.String()), process
}

func (s *site) configure(config string) {
	must(s.t, os.WriteFile(filepath.Join(s.home(), "config.yml"), []byte(config), 0o600))
}

func writeProgram(t testing.TB, name, script string) (path string) {
	path = filepath.Join(shortDir(t), name)
	// Written by another process, as a file that this one holds open while it forks cannot be executed.
	write := exec.Command("sh", "-c", `cat > "$0" && chmod 755 "$0"`, path)
	write.Stdin = strings.NewReader("#!/bin/sh\n" + script + "\n")
	must(t, write.Run())
	return path
}

// addProgram puts a script on the site's PATH.
func (s *site) addProgram(name, script string) {
	dir := filepath.Dir(writeProgram(s.t, name, script))
	s.env = slices.Clone(s.env)
	s.env[0] = "PATH=" + dir + ":" + strings.TrimPrefix(s.env[0], "PATH=")
}

// allowSSH lets the client reach the site's daemon as ssh://builder, through a real sshd.
func (s *site) allowSSH(client *site) {
	needRoot(s.t)
	sshd := program(s.t, "sshd")
	ssh := program(s.t, "ssh")
	dir := shortDir(s.t)
	for _, key := range []string{"host", "user"} {
		s.runTool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key))
	}
	address := freeAddress(s.t, "127.0.5.1")
	host, port, _ := net.SplitHostPort(address)
	for name, content := range map[string]string{
		"sshd_config": fmt.Sprintf("ListenAddress %s\nHostKey %[2]s/host\nAuthorizedKeysFile %[2]s/user.pub\nStrictModes no\nUsePAM no\nPidFile none\n"+
			"ForceCommand PATH=%s:/usr/sbin:/usr/bin:/bin INGOT_HOME=%s sh -c \"$SSH_ORIGINAL_COMMAND\"\n", address,
			dir, filepath.Dir(binary(s.t)), s.home()),
		"ssh_config":  fmt.Sprintf("Host builder\nHostName %s\nPort %s\nHostKeyAlias builder\nIdentityFile %[3]s/user\nIdentitiesOnly yes\nUserKnownHostsFile %[3]s/known_hosts\n", host, port, dir),
		"known_hosts": "builder " + contentOf(s.t, filepath.Join(dir, "host.pub")),
		// The machine's own root may be locked.
		"passwd": "root:x:0:0::" + dir + ":/bin/sh\nsshd:x:65534:65534::/:/bin/false\n",
		"shadow": "root:*:20000:0:99999:7:::\n",
	} {
		must(s.t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	isolated(s.t, 0, "sh", "-ec",
		`mkdir /run/sshd; mount -n --bind "$1/passwd" /etc/passwd; mount -n --bind "$1/shadow" /etc/shadow; exec "$0" -D -e -f "$1/sshd_config"`, sshd, dir).says("listening on")
	client.addProgram("ssh", fmt.Sprintf(`exec %s -F %s/ssh_config "$@"`, ssh, dir))
}

// netns is a network namespace that lasts as long as the test.
type netns struct {
	t   testing.TB
	pid string
}

func newNetns(t testing.TB) netns {
	needRoot(t)
	cmd := exec.Command("sleep", "3600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	return netns{t, strconv.Itoa(launch(t, cmd).cmd.Process.Pid)}
}

func (n netns) enter() []string { return []string{program(n.t, "nsenter"), "--target", n.pid, "--net"} }

func (n netns) ip(commands ...string) {
	cmd := exec.Command(n.enter()[0], append(n.enter()[1:], program(n.t, "ip"), "-batch", "-")...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	timeCommand(n.t, cmd)
}
