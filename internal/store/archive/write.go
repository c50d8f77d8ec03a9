// Package archive writes and unpacks the tar archives in which source,
// artifacts and reports travel. The same files always give the same bytes.
package archive

import (
	"archive/tar"
	"bufio"
	"io"
	"io/fs"
	"time"

	"github.com/opencontainers/go-digest"
)

// MediaType is the media type of an archive in the store.
const MediaType = "application/vnd.ingot.files.v1.tar"

// Epoch is the mtime of every file in an archive. Zip files cannot hold a
// date before 1980, so jar and wheel builders refuse the Unix epoch.
var Epoch = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// Entry is a file, folder or symbolic link.
type Entry struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	Size int64       `json:"size,omitempty"`
	Link string      `json:"link,omitempty"`
	// Digest is the digest of a file's content, or of a link's target.
	Digest digest.Digest `json:"digest,omitempty"`
	// Kinds lists the kinds of report, such as "junit", whose patterns matched the file.
	Kinds []string `json:"kinds,omitempty"`
}

// Writer writes an archive. A folder must be added before what is in it.
type Writer struct {
	buffer *bufio.Writer
	tar    *tar.Writer
}

// NewWriter starts an archive.
func NewWriter(w io.Writer) *Writer {
	buffer := bufio.NewWriterSize(w, 256<<10)
	return &Writer{buffer: buffer, tar: tar.NewWriter(buffer)}
}

// Add starts an entry. A file's content follows through Write.
func (w *Writer) Add(entry Entry) error {
	// A tar begins with its first file's name, and BuildKit guesses the compression from the first bytes. So a
	// name could make the archive look like gzip or bzip2. No compression's signature begins with "./".
	header := &tar.Header{Name: "./" + entry.Path, Mode: UnixMode(entry.Mode), ModTime: Epoch, Format: tar.FormatGNU}
	switch entry.Mode.Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		header.Name += "/"
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname = entry.Link
	default:
		header.Typeflag = tar.TypeReg
		header.Size = entry.Size
	}
	return w.tar.WriteHeader(header)
}

var specialBits = map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000}

// UnixMode returns the bits that chmod takes.
func UnixMode(mode fs.FileMode) int64 {
	bits := int64(mode.Perm())
	for flag, bit := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}

func (w *Writer) Write(p []byte) (int, error) {
	return w.tar.Write(p)
}

// Close ends the archive, but does not close what it was written to.
func (w *Writer) Close() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.buffer.Flush()
}
