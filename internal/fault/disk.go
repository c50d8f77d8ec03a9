package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// IsDiskFull also recognises the error after it has crossed a socket as text.
func IsDiskFull(err error) bool {
	if err == nil {
		return false
	}
	text := err.Error()
	return strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, syscall.EDQUOT.Error())
}

// IsOwnDiskFull is true only where this process has seen the failure itself. Mere
// text may tell of the disk of a registry, a server or another host.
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

// Writing names the disk if an error from writing a file for the user is a full one. Any other error stays as it is.
func Writing(path string, err error) error {
	if !IsOwnDiskFull(err) || Fix(err) != "" {
		return err
	}
	return WithFix(fmt.Errorf("the disk that holds %s is full", path), "make room there")
}
