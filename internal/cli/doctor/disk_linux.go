package doctor

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/fault"
)

// foreignFilesystems have no owners, locks or mounts that the daemon can rely on.
var foreignFilesystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC:   "NFS",
	unix.CIFS_SUPER_MAGIC:  "SMB",
	unix.SMB2_SUPER_MAGIC:  "SMB",
	unix.V9FS_MAGIC:        "9p, as WSL's Windows drives are",
	unix.FUSE_SUPER_MAGIC:  "FUSE",
	unix.MSDOS_SUPER_MAGIC: "FAT",
	unix.EXFAT_SUPER_MAGIC: "exFAT",
}

func filesystem(dir string) []Finding {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return nil
	}
	return judgeFilesystem(dir, stat)
}

func judgeFilesystem(dir string, stat unix.Statfs_t) (findings []Finding) {
	const tooFew, few = 1_000, 100_000
	add := func(isMinor bool, problem, fix string) {
		findings = append(findings, Finding{
			Subject: "disk",
			Problem: fault.WithFix(errors.New(problem), fix),
			Minor:   isMinor,
		})
	}
	// One that makes inodes as it goes, like btrfs, counts none.
	if stat.Files > 0 && stat.Ffree < few {
		add(stat.Ffree >= tooFew,
			fmt.Sprintf("only %d inodes are free, and each file of an image takes one", stat.Ffree), makeRoom)
	}
	if stat.Flags&unix.ST_NOEXEC != 0 {
		add(minor, dir+" is mounted with noexec, so programs there, as in a cache mount, may not run",
			"mount it with exec, or set INGOT_HOME to a folder on another disk")
	}
	if name := foreignFilesystems[uint32(stat.Type)]; name != "" {
		add(minor, dir+" is on "+name+", where steps are slow or fail",
			"set INGOT_HOME to a folder on a local disk with ext4, xfs or btrfs")
	}
	return findings
}
