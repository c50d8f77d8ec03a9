package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// IsDiskFull reports whether an error tells of a full disk or an exhausted quota, on any machine. It matches the
// text, because an error that has crossed a socket or come from another program has lost its type.
func IsDiskFull(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, syscall.EDQUOT.Error())
}

// IsOwnDiskFull reports whether a write of this process has met a full disk. Unlike IsDiskFull it ignores the text,
// which may tell of the disk of a registry, a server or another host.
func IsOwnDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// PathOf returns the file that an operation of this process has failed on, or "".
func PathOf(err error) string {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Path
	}
	if failed, ok := errors.AsType[*os.LinkError](err); ok {
		return failed.New
	}
	return ""
}

// Writing explains the error of a write to a file that the user has named. If the disk is full, the new error says
// which disk. Any other error is returned as it is.
func Writing(path string, err error) error {
	if !IsOwnDiskFull(err) || Fix(err) != "" {
		return err
	}
	return WithFix(fmt.Errorf("the disk that holds %s is full", path), "make room there")
}
