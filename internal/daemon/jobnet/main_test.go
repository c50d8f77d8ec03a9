package jobnet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// stageVariable tells a copy of the test binary where it was started.
const stageVariable = "JOBNET_TEST_STAGE"

// outside stands for the internet. It is on the loopback link of the tests'
// own namespace, which has no other.
var outside = netip.MustParseAddr("192.0.2.1")

// TestMain runs the tests in a copy of the test binary that has network and mount namespaces of its own, so that
// they change nothing on the machine.
func TestMain(m *testing.M) {
	switch os.Getenv(stageVariable) {
	case "":
		if os.Geteuid() == 0 {
			os.Exit(runIsolated())
		}
	case "isolated":
		if err := setUpNamespaces(); err != nil {
			fmt.Fprintln(os.Stderr, "preparing the tests' namespaces:", err)
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

func runIsolated() int {
	runtime.LockOSThread() // for Pdeathsig
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"=isolated")
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "running the tests in their own namespaces:", err)
		return 1
	}
	return 0
}

// setUpNamespaces gives the tests a loopback link with the outside address, and a resolv.conf that they may write.
func setUpNamespaces() error {
	lo, err := netlink.LinkByIndex(loopbackIndex)
	if err != nil {
		return err
	}
	if lo.Attrs().RawFlags&unix.IFF_UP != 0 {
		return errors.New("this network namespace is not new")
	}
	file, err := os.CreateTemp("", "resolv.conf")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	// The rootless stage has no privileges here, and serves DNS too.
	setSysctl("ipv4/ip_unprivileged_port_start", "0")
	if err := unix.Mount(file.Name(), "/etc/resolv.conf", "", unix.MS_BIND, ""); err != nil {
		return err
	}
	if err := netlink.LinkSetUp(lo); err != nil {
		return err
	}
	if err := netlink.AddrAdd(lo, &netlink.Addr{IPNet: ipNet(outside, 32)}); err != nil {
		return err
	}
	// The fuzzer starts further copies, which find these namespaces ready.
	return os.Setenv(stageVariable, "ready")
}

func requireIsolation(t testing.TB) {
	t.Helper()
	if os.Getenv(stageVariable) != "" {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("this test needs root")
	}
	t.Skip("this test needs root")
}

// TestRootless repeats the other tests as the rootless daemon would run them: as
// root of a user namespace that does not own its network namespace.
func TestRootless(t *testing.T) {
	requireIsolation(t)
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe",
		"-test.v", "-test.timeout=5m", "-test.skip=^TestRootless$")
	cmd.Env = append(os.Environ(), stageVariable+"=rootless")
	ids := []syscall.SysProcIDMap{{Size: 1}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: TestTransfer") {
		t.Fatalf("%v\n%s", err, out)
	}
}
