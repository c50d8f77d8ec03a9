// Package atomicfile replaces a file so that a reader, or a crash, finds either the old content or all of the new.
package atomicfile

import (
	"errors"
	"io"
	"io/fs"
)

// File says how to replace the file at Path.
type File struct {
	Path string
	// Mode is that of a new file, before the umask. A file that exists keeps its own mode.
	Mode fs.FileMode
	// TempDir holds the content until it is whole, and must be on the filesystem of Path. It defaults to
	// the folder of Path.
	TempDir string
	// NoSync skips the flush to disk, which can wait for all else that the filesystem has to write. After a
	// power cut the file may then be empty, so it suits only what can be made again.
	NoSync bool
}

// WriteFile is os.WriteFile, made atomic and flushed to disk.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	return File{Path: path, Mode: mode}.WriteBytes(data)
}

// WriteBytes replaces the file with data.
func (f File) WriteBytes(data []byte) error {
	return f.Write(func(content io.Writer) error {
		_, err := content.Write(data)
		return err
	})
}

// named makes an error about the temporary file name the file that the user knows. The name of the
// temporary file is empty if that file could not be made.
func (f File) named(err error, temporary string) error {
	failed, isPathError := errors.AsType[*fs.PathError](err)
	if isPathError && (temporary == "" || failed.Path == temporary) {
		failed.Path = f.Path
	}
	return err
}
