package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"

	"github.com/ingot-ci/ingot/internal/fault"
)

// replaceFile writes a file that the user has named. An earlier one stays until the new one is whole.
func replaceFile(name string, data []byte, mode fs.FileMode) error {
	if isStream(name) {
		return fault.Writing(name, os.WriteFile(name, data, mode))
	}
	err := atomicfile.WriteFile(resolve(name), data, mode)
	// A file in a read-only folder, or one that is mounted into a container, can only be written in place.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EROFS) {
		err = os.WriteFile(name, data, mode)
	}
	return fault.Writing(name, err)
}

// isStream is true for a pipe or device, and for a name such as /dev/stdout, whatever that leads to.
func isStream(name string) bool {
	if strings.HasPrefix(name, "/dev/std") || strings.HasPrefix(name, "/dev/fd/") {
		return true
	}
	info, err := os.Stat(name)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// checkReplaceable tells early whether replaceFile can work, and changes nothing.
func checkReplaceable(name string) error {
	if isStream(name) {
		return nil
	}
	existing, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err == nil {
		return existing.Close()
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	probe, err := os.CreateTemp(filepath.Dir(name), ".ingot")
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Path = name
	}
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// asMistake blames the call for a file that cannot be written, unless its disk is full.
func asMistake(err error, fix string) error {
	if err == nil || fault.Fix(err) != "" || fault.IsDiskFull(err) {
		return err
	}
	return fault.Mistake(err, fix)
}
