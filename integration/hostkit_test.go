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

// shortDir returns a new folder whose path is short enough for a socket.
func shortDir(t testing.TB) string {
	dir, err := os.MkdirTemp(fixtureDir, "")
	must(t, err)
	return dir
}

// startIsolated starts a program in PID and mount namespaces of its own, so that its containers and mounts end with it,
// however it ends. With the flag CLONE_NEWNET, so do its bridges and firewall rules.
func startIsolated(t testing.TB, flags uintptr, args ...string) *process {
	t.Helper()
	const script = `mount -n -t proc proc /proc; mount -n -t tmpfs tmpfs /run; exec "$@"`
	cmd := exec.Command("sh", slices.Concat([]string{"-ec", script, "sh"}, args)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | flags, Unshareflags: syscall.CLONE_NEWNS}
	child := startProcess(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s:\n%s", args[0], child.stderr.String())
		}
	})
	return child
}

// startStock starts a stock buildkitd, and returns its address. With bridge, the daemon has a network namespace of
// its own, and gives its steps a bridge network.
func startStock(t testing.TB, bridge bool, args ...string) (address string, daemon *process) {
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
	const settings = "[worker.oci]\ndefaultCgroupParent = %q\ncniBinaryPath = %q\n" +
		"[worker.containerd]\nenabled = false\n"
	must(t, os.WriteFile(config, fmt.Appendf(nil, settings, cgroup, cniPlugins), 0o600))

	args = append([]string{buildkitd(t), "--config", config, "--root", filepath.Join(dir, "root"), "--addr", address},
		args...)
	if !bridge {
		return address, startIsolated(t, 0, append(args, "--oci-worker-net", "host")...).waitFor("running server on")
	}
	program(t, "iptables")
	program(t, cniPlugins+"/bridge")
	// The CNI plugins keep their leases in /var/lib, so the daemon gets an empty one.
	args = append([]string{"sh", "-ec", `mount -n -t tmpfs tmpfs /var/lib; exec "$@"`, "sh"}, args...)
	daemon = startIsolated(t, syscall.CLONE_NEWNET, append(args, "--oci-worker-net", "bridge")...)
	return address, daemon.waitFor("running server on")
}

// freeAddress returns an address with a free port, for a program that cannot be given port 0. If the test has the IP
// address to itself, no other test can take the port meanwhile.
func freeAddress(t testing.TB, ip string) string {
	listener, err := net.Listen("tcp", ip+":0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// makeCerts makes certificates for hosts with the given names or addresses. It returns the folder for the first
// host, and the folder for clients.
func (e *testEnv) makeCerts(names ...string) (host, client string) {
	dir := filepath.Join(e.dir, "certs")
	e.mustRun(append([]string{"daemon", "certs", dir}, names...)...)
	return filepath.Join(dir, names[0]), filepath.Join(dir, "client")
}

// serve starts the home's daemon as a build host on TCP, and returns its address.
func (e *testEnv) serve(listen, certs string) (address string, daemon *process) {
	daemon = e.start("daemon", "serve", "--listen", listen, "--tls", certs).waitFor("listening on")
	return regexp.MustCompile(`tcp://\S+`).FindString(daemon.stderr.String()), daemon
}

// writeConfig replaces the home's config.yml.
func (e *testEnv) writeConfig(config string) {
	must(e.t, os.WriteFile(filepath.Join(e.home(), "config.yml"), []byte(config), 0o600))
}

// writeProgram writes an executable shell script into a new folder.
func writeProgram(t testing.TB, name, script string) (path string) {
	path = filepath.Join(shortDir(t), name)
	// Another process writes the file. If this process held it open while it forks, it could not be executed.
	write := exec.Command("sh", "-c", `cat > "$0" && chmod 755 "$0"`, path)
	write.Stdin = strings.NewReader("#!/bin/sh\n" + script + "\n")
	must(t, write.Run())
	return path
}

// addProgram puts a shell script on the environment's PATH.
func (e *testEnv) addProgram(name, script string) {
	dir := filepath.Dir(writeProgram(e.t, name, script))
	e.vars = slices.Clone(e.vars)
	e.vars[0] = "PATH=" + dir + ":" + strings.TrimPrefix(e.vars[0], "PATH=")
}

// allowSSH lets the client reach this environment's daemon as ssh://builder, through a real sshd.
func (e *testEnv) allowSSH(client *testEnv) {
	needRoot(e.t)
	sshd := program(e.t, "sshd")
	ssh := program(e.t, "ssh")
	dir := shortDir(e.t)
	for _, key := range []string{"host", "user"} {
		e.runTool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key))
	}
	address := freeAddress(e.t, "127.0.5.1")
	host, port, _ := net.SplitHostPort(address)
	const serverConfig = `ListenAddress %s
HostKey %[2]s/host
AuthorizedKeysFile %[2]s/user.pub
StrictModes no
UsePAM no
PidFile none
ForceCommand PATH=%s:/usr/sbin:/usr/bin:/bin INGOT_HOME=%s sh -c "$SSH_ORIGINAL_COMMAND"
`
	const clientConfig = `Host builder
HostName %s
Port %s
HostKeyAlias builder
IdentityFile %[3]s/user
IdentitiesOnly yes
UserKnownHostsFile %[3]s/known_hosts
`
	for name, content := range map[string]string{
		"sshd_config": fmt.Sprintf(serverConfig, address, dir, filepath.Dir(binary(e.t)), e.home()),
		"ssh_config":  fmt.Sprintf(clientConfig, host, port, dir),
		"known_hosts": "builder " + contentOf(e.t, filepath.Join(dir, "host.pub")),
		// The machine's own root account may be locked, so sshd gets other accounts.
		"passwd": "root:x:0:0::" + dir + ":/bin/sh\nsshd:x:65534:65534::/:/bin/false\n",
		"shadow": "root:*:20000:0:99999:7:::\n",
	} {
		must(e.t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}

	const startSSHD = `mkdir /run/sshd; mount -n --bind "$1/passwd" /etc/passwd; ` +
		`mount -n --bind "$1/shadow" /etc/shadow; exec "$0" -D -e -f "$1/sshd_config"`
	startIsolated(e.t, 0, "sh", "-ec", startSSHD, sshd, dir).waitFor("listening on")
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
	return netns{t, strconv.Itoa(startProcess(t, cmd).cmd.Process.Pid)}
}

// enter returns the prefix that runs a command in the namespace.
func (n netns) enter() []string { return []string{program(n.t, "nsenter"), "--target", n.pid, "--net"} }

// ip runs commands of the program ip in the namespace.
func (n netns) ip(commands ...string) {
	cmd := exec.Command(n.enter()[0], append(n.enter()[1:], program(n.t, "ip"), "-batch", "-")...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	timeCommand(n.t, cmd)
}
