package shared

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// folder is the Storage in a folder, whose path it is. It needs no locks, as each file appears by a rename.
// The umask decides which other users can write to it.
type folder string

// The subfolders of a folder.
const (
	entryDir = "entries"
	blobDir  = "blobs"
	tempDir  = "tmp"
)

// tempName matches the files that writers make in tempDir. atomicfile names such a file after its blob or its entry,
// and earlier releases gave it 26 random characters.
var tempName = regexp.MustCompile(`^(\.[0-9a-f]{64}\d+|\.` + tagPrefix + `.+|[A-Z2-7]{26})$`)

func (f folder) path(dir, name string) string { return filepath.Join(string(f), dir, name) }

func (f folder) Entry(_ context.Context, tag string) ([]byte, error) {
	file, err := os.Open(f.path(entryDir, tag))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxDocument))
}

func (f folder) PutEntry(_ context.Context, tag string, data []byte) error {
	return f.write(entryDir, tag, bytes.NewReader(data))
}

func (f folder) Blob(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	return os.Open(f.path(blobDir, blob.Digest.Encoded()))
}

func (f folder) PutBlob(
	_ context.Context,
	blob ocispec.Descriptor,
	replace bool,
	open func() (io.ReadCloser, error),
) error {
	path := f.path(blobDir, blob.Digest.Encoded())
	info, err := os.Stat(path)
	if err == nil && info.Size() == blob.Size && !replace {
		// A new mtime keeps a prune from removing the blob before the entry that names it is written.
		_ = os.Chtimes(path, time.Now(), time.Now())
		return nil
	}

	content, err := open()
	if err != nil {
		return err
	}
	defer content.Close()
	return f.write(blobDir, blob.Digest.Encoded(), content)
}

// write replaces a file in a subfolder. It does not flush, as readers check all that they read.
func (f folder) write(dir, name string, content io.Reader) error {
	for _, needed := range []string{dir, tempDir} {
		if err := os.MkdirAll(f.path(needed, ""), 0o777); err != nil {
			return err
		}
	}
	file := atomicfile.File{Path: f.path(dir, name), Mode: 0o666, TempDir: f.path(tempDir, ""), NoSync: true}
	return file.Write(func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

func (f folder) tags(context.Context) ([]string, error) {
	files, err := os.ReadDir(f.path(entryDir, ""))
	if err != nil {
		return nil, err
	}
	var tags []string
	for _, file := range files {
		tags = append(tags, file.Name())
	}
	return tags, nil
}

func (f folder) removeEntry(_ context.Context, tag string, _ []byte) error {
	return os.Remove(f.path(entryDir, tag))
}

// sweep removes the blobs that no entry names, and the temporary files of writers that have died. It goes on after a
// file that it cannot remove.
func (f folder) sweep(rules sweepRules) error {
	var errs []error
	for _, dir := range []string{blobDir, tempDir} {
		files, _ := os.ReadDir(f.path(dir, ""))
		for _, file := range files {
			if !isGarbage(dir, file, rules) {
				continue
			}
			err := os.Remove(f.path(dir, file.Name()))
			if !errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

// isGarbage reports whether a file in a subfolder is Ingot's own, and is of no use to any reader or writer.
func isGarbage(dir string, file fs.DirEntry, rules sweepRules) bool {
	blob := digest.NewDigestFromEncoded(digest.SHA256, file.Name())
	// The user may keep other files in the same folder.
	isOurs := blob.Validate() == nil || (dir == tempDir && tempName.MatchString(file.Name()))
	if _, isKept := rules.kept[blob]; isKept || !isOurs {
		return false
	}

	info, err := file.Info()
	if err != nil {
		return false
	}
	// No writer has touched this blob since the entries that named it were written, and those are gone.
	if lastWrite, isDropped := rules.dropped[blob]; isDropped && !info.ModTime().After(lastWrite) {
		return true
	}
	// Any other file may belong to an entry that is still being written.
	return time.Since(info.ModTime()) >= rules.grace
}
