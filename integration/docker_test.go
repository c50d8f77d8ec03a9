package integration

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var errNotRoot = errors.New("it needs root")

// installed finds a program that a comparison can do without.
func installed(name string) (string, error) {
	for _, candidate := range []string{"../bin/_peers/" + name, name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// dockerScript hides the folders that dockerd and containerd use whatever their flags say.
const dockerScript = `
mount -n -t proc proc /proc
for dir in /run /etc/docker /opt; do [ ! -d $dir ] || mount -n -t tmpfs tmpfs $dir; done
exec "$@"`

// modestRunc is for a machine that is itself a sandbox. An older Docker asks for
// every capability for a privileged container, also for one that the machine lacks.
const modestRunc = `for arg; do
	case $last in --bundle) sed -i 's/"CAP_SYS_RESOURCE",//g' "$arg/config.json" ;; --process) sed -i 's/"CAP_SYS_RESOURCE",//g' "$arg" ;; esac
	last=$arg
done
exec %s "$@"`

// startDocker gives the site a dockerd of its own until the test ends.
func (s *site) startDocker() error {
	s.t.Helper()
	dockerd, err := installed("dockerd")
	if err != nil {
		return err
	}
	if _, err := installed("docker"); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return errNotRoot
	}
	// A socket's path must be short.
	dir, err := os.MkdirTemp("", "docker")
	must(s.t, err)
	cgroup := "ingot-bench-" + rand.Text()
	s.t.Cleanup(func() {
		// There is one for each controller, or just one.
		groups, _ := filepath.Glob("/sys/fs/cgroup/*/" + cgroup)
		for _, group := range append(groups, "/sys/fs/cgroup/"+cgroup) {
			os.Remove(group)
		}
		must(s.t, os.RemoveAll(dir))
	})
	config := filepath.Join(dir, "daemon.json")
	host := "unix://" + filepath.Join(dir, "socket")
	settings := "{}"
	if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0); held == 0 {
		settings = fmt.Sprintf(`{"default-runtime": "modest", "runtimes": {"modest": {"path": %q}}}`,
			writeProgram(s.t, "runc", fmt.Sprintf(modestRunc, program(s.t, "runc"))))
	}
	must(s.t, os.WriteFile(config, []byte(settings), 0o644))
	s.env = slices.Concat(s.env, []string{"DOCKER_HOST=" + host})

	cmd := exec.Command("sh", "-ec", dockerScript, "sh", dockerd, "--config-file", config, "--host", host,
		"--data-root", filepath.Join(dir, "data"), "--exec-root", filepath.Join(dir, "exec"),
		"--pidfile", filepath.Join(dir, "pid"),
		"--iptables=false", "--bridge=none", "--exec-opt", "native.cgroupdriver=cgroupfs",
		"--cgroup-parent", "/"+cgroup)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}
	// In the machine's network, --bridge=none would delete docker0. The other
	// namespaces take all containers and mounts with them, however dockerd ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	daemon := launch(s.t, cmd)
	s.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		daemon.wait()
		if s.t.Failed() {
			s.t.Logf("dockerd's log:\n%s", daemon.stderr.String())
		}
	})
	eventually(s.t, func() error {
		select {
		case <-daemon.ended:
			s.t.Fatal("dockerd did not start")
		case <-time.After(200 * time.Millisecond):
		}
		return s.tool("docker", "version").Run()
	})
	return nil
}
