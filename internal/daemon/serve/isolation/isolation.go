// Package isolation sets up the namespaces and cgroups that keep the daemon's steps from leaving traces on the
// machine. The daemon is PID 1 of PID and mount namespaces of its own, so the kernel ends its steps and drops its
// mounts however it dies.
package isolation

import (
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

// SetUp prepares the daemon's mount namespace. It puts the daemon's temporary files and runc's state in memory, as
// they hold the secrets of running steps, and must not outlast a daemon that is killed.
func SetUp(files daemon.Files, rootless bool) error {
	// BuildKit unpacks layers on the assumption that no umask interferes.
	unix.Umask(0)
	fscopy.UmaskIsZero = true

	if err := detachMounts(); err != nil {
		fix := "inside a container, ingot needs it to be privileged"
		if rootless {
			fix = "this system restricts user namespaces; " + daemon.UserNamespaceFix
		}
		return fault.WithFix(fmt.Errorf("mounting is not allowed: %w", err), fix)
	}

	scratch := filepath.Join(files.Dir, "run")
	if err := MountTmpfs(scratch); err != nil {
		return err
	}
	for _, variable := range []string{"TMPDIR", "XDG_RUNTIME_DIR"} {
		if err := os.Setenv(variable, scratch); err != nil {
			return err
		}
	}
	if rootless {
		return nil
	}
	// For root, runc ignores XDG_RUNTIME_DIR.
	return MountTmpfs("/run/runc")
}

// detachMounts keeps the daemon's mounts from the host, and mounts the /proc of the daemon's PID namespace. Unmounts on
// the host still propagate into the namespace.
func detachMounts() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	return unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
}

// MountTmpfs creates a folder, and mounts a filesystem in memory on it.
func MountTmpfs(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0700"); err != nil {
		return fmt.Errorf("mounting %s: %w", dir, err)
	}
	return nil
}

// CgroupParent returns the name of the cgroup that holds those of one home's steps.
func CgroupParent(files daemon.Files) string {
	return "ingot-" + digest.FromString(files.Dir).Encoded()[:12]
}

// RemoveCgroups removes the cgroups of a home's steps, which are all that outlasts a killed daemon. The kernel
// refuses to remove a cgroup that is in use.
func RemoveCgroups(files daemon.Files) {
	// Children come before their parents.
	for _, below := range []string{"buildkit/*", "buildkit", ""} {
		version2, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", CgroupParent(files), below))
		version1, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup/*", CgroupParent(files), below))
		for _, dir := range slices.Concat(version2, version1) {
			_ = unix.Rmdir(dir)
		}
	}
}
