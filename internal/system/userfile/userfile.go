// Package userfile reads and writes the files that a user names in a command. Such a file may be a link, a pipe or a
// mount, and any editor may have saved it.
package userfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// Resolve returns the absolute path, without links, of a file that may not exist yet.
func Resolve(path string) string {
	path, _ = filepath.Abs(path)
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil || filepath.Dir(path) == path {
		return resolved
	}
	return filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path))
}

// ReadText reads up to limit bytes of text. It drops a byte order mark, and converts UTF-16 that has one to UTF-8.
func ReadText(file io.Reader, limit int64) ([]byte, error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	return io.ReadAll(io.LimitReader(decoded, limit))
}

// Create writes a new file. It fails with fs.ErrExist if anything has the name, even a broken link, and it leaves no
// partial file behind.
func Create(name string, data []byte) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}

	_, writeErr := file.Write(data)
	if err := errors.Join(writeErr, file.Close()); err != nil {
		_ = os.Remove(name)
		return fault.Writing(name, err)
	}
	return nil
}

// Replace writes a file. Where the filesystem allows it, an earlier file of that name stays until the new one is whole.
func Replace(name string, data []byte, mode fs.FileMode) error {
	if isStream(name) {
		return fault.Writing(name, os.WriteFile(name, data, mode))
	}

	err := atomicfile.WriteFile(Resolve(name), data, mode)
	// A file in a read-only folder, or one that is mounted into a container, can only be written in place.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EROFS) {
		err = os.WriteFile(name, data, mode)
	}
	return fault.Writing(name, err)
}

// CheckReplaceable tells early whether Replace can work, and changes nothing.
func CheckReplaceable(name string) error {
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
	if err != nil {
		// The user does not know the probe's name.
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			failed.Path = name
		}
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// isStream reports whether a file is a pipe or a device, or has a name such as /dev/stdout, whatever that leads to.
func isStream(name string) bool {
	if strings.HasPrefix(name, "/dev/std") || strings.HasPrefix(name, "/dev/fd/") {
		return true
	}
	info, err := os.Stat(name)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// AsMistake blames the call for a file that cannot be written. It leaves an error as it is if the error is nil, has a
// fix already, or tells of a full disk.
func AsMistake(err error, fix string) error {
	if err == nil || fault.Fix(err) != "" || fault.IsDiskFull(err) {
		return err
	}
	return fault.Mistake(err, fix)
}
