package shared

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// folder needs no locks, as each file appears by rename. The umask decides who else can write.
type folder string

const entryDir, blobDir, tempDir = "entries", "blobs", "tmp"

func (f folder) path(dir, name string) string { return filepath.Join(string(f), dir, name) }

func (f folder) Entry(_ context.Context, tag string) ([]byte, error) {
	file, err := os.Open(f.path(entryDir, tag))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxDocument))
}

func (f folder) write(dir, name string, content io.Reader) error {
	if err := errors.Join(os.MkdirAll(f.path(dir, ""), 0o777), os.MkdirAll(f.path(tempDir, ""), 0o777)); err != nil {
		return err
	}
	file, err := os.Create(f.path(tempDir, rand.Text()))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, content)
	err = errors.Join(err, file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), f.path(dir, name))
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
	if info, err := os.Stat(path); err == nil && info.Size() == blob.Size && !replace {
		// This keeps a prune from taking it before the entry is there.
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

func (f folder) tags(context.Context) (tags []string, err error) {
	files, err := os.ReadDir(f.path(entryDir, ""))
	for _, file := range files {
		tags = append(tags, file.Name())
	}
	return tags, err
}

func (f folder) removeEntry(_ context.Context, tag string, _ []byte) error {
	return os.Remove(f.path(entryDir, tag))
}

// sweep spares a young file that no entry has named, or that was touched since, as its writer may be about to.
func (f folder) sweep(kept blobSet, dropped map[digest.Digest]time.Time, young time.Duration) (err error) {
	for _, dir := range []string{blobDir, tempDir} {
		files, _ := os.ReadDir(f.path(dir, ""))
		for _, file := range files {
			d := digest.NewDigestFromEncoded(digest.SHA256, file.Name())
			_, isKept := kept[d]
			named, isDropped := dropped[d]
			// The folder may hold what is not Ingot's.
			isOurs := d.Validate() == nil || dir == tempDir && len(file.Name()) == len(rand.Text())
			if info, statErr := file.Info(); statErr != nil ||
				isKept || !isOurs || (!isDropped || info.ModTime().After(named)) && time.Since(info.ModTime()) < young {
				continue
			}
			if removeErr := os.Remove(f.path(dir, file.Name())); !errors.Is(removeErr, fs.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
	}
	return err
}
