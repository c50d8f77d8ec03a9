package doctor

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/fault"
)

// unsuitableFilesystems names, by their magic numbers, the filesystems that have no owners, locks or mounts on
// which the daemon can rely.
var unsuitableFilesystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC:   "NFS",
	unix.CIFS_SUPER_MAGIC:  "SMB",
	unix.SMB2_SUPER_MAGIC:  "SMB",
	unix.V9FS_MAGIC:        "9p, as WSL's Windows drives are",
	unix.FUSE_SUPER_MAGIC:  "FUSE",
	unix.MSDOS_SUPER_MAGIC: "FAT",
	unix.EXFAT_SUPER_MAGIC: "exFAT",
}

// checkFilesystem returns the problems of the filesystem that holds a folder.
func checkFilesystem(dir string) []Finding {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return nil
	}
	return filesystemProblems(dir, stat)
}

func filesystemProblems(dir string, stat unix.Statfs_t) []Finding {
	const (
		warnBelowInodes = 100_000
		failBelowInodes = 1_000
	)
	var findings []Finding
	add := func(level severity, problem, fix string) {
		findings = append(findings, findingsOf("disk", "", level, fault.WithFix(errors.New(problem), fix))...)
	}

	// A filesystem that makes inodes on demand, such as btrfs, reports a total of zero.
	if stat.Files > 0 && stat.Ffree < warnBelowInodes {
		level := minor
		if stat.Ffree < failBelowInodes {
			level = fatal
		}
		add(level, fmt.Sprintf("only %d inodes are free, and each file of an image takes one", stat.Ffree), fixFullDisk)
	}
	if stat.Flags&unix.ST_NOEXEC != 0 {
		problem := dir + " is mounted with noexec, so programs there, as in a cache mount, may not run"
		add(minor, problem, "mount it with exec, or set INGOT_HOME to a folder on another disk")
	}
	if name := unsuitableFilesystems[uint32(stat.Type)]; name != "" {
		problem := dir + " is on " + name + ", where steps are slow or fail"
		add(minor, problem, "set INGOT_HOME to a folder on a local disk with ext4, xfs or btrfs")
	}
	return findings
}
