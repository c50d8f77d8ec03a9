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

// findOptional returns the path of a program that a comparison can do without, or an error if the program is missing.
func findOptional(name string) (string, error) {
	for _, candidate := range []string{"../bin/_peers/" + name, name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// dockerScript runs its arguments after it has hidden the folders that dockerd and containerd use whatever their
// flags say.
const dockerScript = `
mount -n -t proc proc /proc
for dir in /run /etc/docker /opt; do [ ! -d $dir ] || mount -n -t tmpfs tmpfs $dir; done
exec "$@"`

// runcWrapper is a wrapper of runc that drops CAP_SYS_RESOURCE, for a machine that is itself a sandbox. An older
// Docker asks for every capability for a privileged container, even one that the machine lacks.
const runcWrapper = `for arg; do
	case $last in --bundle) sed -i 's/"CAP_SYS_RESOURCE",//g' "$arg/config.json" ;; --process) sed -i 's/"CAP_SYS_RESOURCE",//g' "$arg" ;; esac
	last=$arg
done
exec %s "$@"`

// startDocker gives the environment a dockerd of its own until the test ends. It returns an error if this machine
// cannot run Docker.
func (e *testEnv) startDocker() error {
	e.t.Helper()
	dockerd, err := findOptional("dockerd")
	if err != nil {
		return err
	}
	if _, err := findOptional("docker"); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return errNotRoot
	}
	// A socket's path must be short.
	dir, err := os.MkdirTemp("", "docker")
	must(e.t, err)
	cgroup := "ingot-bench-" + rand.Text()
	e.t.Cleanup(func() {
		// With cgroup v1 there is a group for each controller, and with v2 just one.
		groups, _ := filepath.Glob("/sys/fs/cgroup/*/" + cgroup)
		for _, group := range append(groups, "/sys/fs/cgroup/"+cgroup) {
			os.Remove(group)
		}
		must(e.t, os.RemoveAll(dir))
	})
	config := filepath.Join(dir, "daemon.json")
	host := "unix://" + filepath.Join(dir, "socket")
	settings := "{}"
	held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_RESOURCE, 0, 0, 0)
	if held == 0 {
		settings = fmt.Sprintf(`{"default-runtime": "modest", "runtimes": {"modest": {"path": %q}}}`,
			writeProgram(e.t, "runc", fmt.Sprintf(runcWrapper, program(e.t, "runc"))))
	}
	must(e.t, os.WriteFile(config, []byte(settings), 0o644))
	e.vars = slices.Concat(e.vars, []string{"DOCKER_HOST=" + host})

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
	daemon := startProcess(e.t, cmd)
	e.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		daemon.wait()
		if e.t.Failed() {
			e.t.Logf("dockerd's log:\n%s", daemon.stderr.String())
		}
	})
	eventually(e.t, func() error {
		select {
		case <-daemon.ended:
			e.t.Fatal("dockerd did not start")
		case <-time.After(200 * time.Millisecond):
		}
		return e.tool("docker", "version").Run()
	})
	return nil
}
