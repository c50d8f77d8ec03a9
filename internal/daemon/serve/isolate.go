package serve

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"
	fscopy "github.com/tonistiigi/fsutil/copy"
	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
)

// isolate prepares the daemon's own mount namespace. What describes a running
// step lives in memory there: it holds the step's secrets, and must not
// outlast a daemon that is killed.
func isolate(files daemon.Files, rootless bool) error {
	// BuildKit unpacks layers on the assumption that no umask interferes.
	unix.Umask(0)
	fscopy.UmaskIsZero = true

	// The host's unmounts still arrive, but none of the daemon's mounts leave.
	err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	if err == nil {
		err = unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	}
	if err != nil {
		fix := "inside a container, ingot needs it to be privileged"
		if rootless {
			fix = "this system restricts user namespaces; " + daemon.UserNamespaceFix
		}
		return fault.WithFix(fmt.Errorf("mounting is not allowed: %w", err), fix)
	}

	scratch := filepath.Join(files.Dir, "run")
	if err := errors.Join(mountMemory(scratch), os.Setenv("TMPDIR", scratch), os.Setenv("XDG_RUNTIME_DIR", scratch)); err != nil || rootless {
		return err
	}
	// For root, runc ignores XDG_RUNTIME_DIR.
	return mountMemory("/run/runc")
}

func mountMemory(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0700"); err != nil {
		return fmt.Errorf("mounting %s: %w", dir, err)
	}
	return nil
}

// cgroupParent holds the cgroups of one home's steps.
func cgroupParent(files daemon.Files) string {
	return "ingot-" + digest.FromString(files.Dir).Encoded()[:12]
}

// sweepCgroups removes the cgroups that steps left, which is all that outlasts
// a killed daemon. The kernel refuses to remove one that is in use.
func sweepCgroups(files daemon.Files) {
	for _, below := range []string{"buildkit/*", "buildkit", ""} {
		unified, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", cgroupParent(files), below))
		legacy, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup/*", cgroupParent(files), below))
		for _, dir := range slices.Concat(unified, legacy) {
			_ = unix.Rmdir(dir)
		}
	}
}
