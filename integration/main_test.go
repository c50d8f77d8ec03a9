// Package integration tests the built binary against real parts: BuildKit,
// runc, git and a registry.
package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// shared holds what is built once for all tests. Every user can read it.
var shared string

func TestMain(m *testing.M) {
	var err error
	shared, err = os.MkdirTemp("", "ingot-shared")
	if err == nil {
		err = os.Chmod(shared, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(shared)
	os.Exit(code)
}

// fixture makes a file or folder in shared the first time that it is asked for.
func fixture(name string, command ...string) func(testing.TB) string {
	build := sync.OnceValues(func() (string, error) {
		path := filepath.Join(shared, name)
		args := make([]string, len(command))
		for i, arg := range command {
			args[i] = strings.ReplaceAll(arg, "$OUT", path)
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = ".."
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
		return path, nil
	})
	return func(t testing.TB) string {
		t.Helper()
		path, err := build()
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
}

// otherVersion is newer than any other.
const otherVersion = "v999.0.0-other"

var (
	binary      = fixture("bin/ingot", "go", "build", "-o", "$OUT", "./cmd/ingot")
	otherBinary = fixture("other/ingot", "go", "build", "-ldflags",
		"-X github.com/ingot-ci/ingot/internal/system/version.release="+otherVersion, "-o", "$OUT", "./cmd/ingot")
	// smallRoot has BusyBox alone, and toolsRoot also bash, make and git.
	smallRoot = fixture("small", "scripts/rootfs", "$OUT")
	toolsRoot = fixture("tools", "scripts/rootfs", "$OUT", "bash", "make", "git")
)

// unavailable skips a test on a laptop. In CI, nothing may be missing.
func unavailable(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s; scripts/setup installs the programs", what)
}

// program returns the path of the first of the names that is installed.
func program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		for _, candidate := range []string{name, "/usr/sbin/" + name} {
			if path, err := exec.LookPath(candidate); err == nil {
				return path
			}
		}
	}
	unavailable(t, names[0])
	return ""
}

func needEngine(t testing.TB) {
	t.Helper()
	for _, name := range []string{"runc", "busybox", "git", "bash", "make"} {
		program(t, name)
	}
}

func needRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		unavailable(t, "root")
	}
}

// baseEnv is an environment in which nothing of the user's own setup counts.
func baseEnv(t testing.TB, dir string) []string {
	return []string{
		"PATH=" + filepath.Dir(binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + dir,
		"INGOT_HOME=" + filepath.Join(dir, ".home"),
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test",
		"GIT_COMMITTER_EMAIL=test@example.com",
	}
}
