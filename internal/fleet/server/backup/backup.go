// Package backup copies a server's database and blobs into one file, and fills a new server from such a file.
//
// A backup is a tar archive of the database's dump, each blob as blobs/PROJECT/HASH, and an entry that marks
// the backup as whole. It does not hold the key that secrets are sealed with.
package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/blobs"
	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
)

// The names of a backup's entries.
const (
	dumpEntry  = "database.v1"
	blobPrefix = "blobs/"
	lastEntry  = "end"
)

// Write makes a backup while the server goes on. It returns the number of blobs whose content was gone.
func Write(ctx context.Context, location storage.Location, w io.Writer) (missing int, err error) {
	backend, err := blobs.OpenBackend(location)
	if err != nil {
		return 0, err
	}
	db, err := database.Open(ctx, location.DatabaseAddress())
	if err != nil {
		return 0, err
	}
	defer db.Close()

	out := tar.NewWriter(w)
	listed, err := addDump(ctx, out, db, location.Path())
	if err != nil {
		return 0, err
	}
	for _, blob := range listed {
		content, err := backend.OpenContent(ctx, blob.Project, blob.Digest)
		if errors.Is(err, fs.ErrNotExist) {
			missing++
			continue
		}
		if err != nil {
			return missing, err
		}
		name := blobPrefix + url.PathEscape(blob.Project) + "/" + blob.Digest.Encoded()
		err = addEntry(ctx, out, name, blob.Size, content)
		if err := errors.Join(err, content.Close()); err != nil {
			return missing, err
		}
	}

	if err := addEntry(ctx, out, lastEntry, 0, strings.NewReader("")); err != nil {
		return missing, err
	}
	return missing, out.Close()
}

// addDump adds the database's dump, and returns the blobs that the dump lists. The dump goes through a temporary
// file in dir, as a tar entry begins with its size.
func addDump(ctx context.Context, out *tar.Writer, db *database.DB, dir string) ([]record.Blob, error) {
	dump, err := os.CreateTemp(dir, "dump")
	if err != nil {
		return nil, err
	}
	defer os.Remove(dump.Name())
	defer dump.Close()

	listed, err := db.Dump(ctx, dump)
	if err != nil {
		return nil, err
	}
	size, err := dump.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	return listed, addEntry(ctx, out, dumpEntry, size, io.NewSectionReader(dump, 0, size))
}

func addEntry(ctx context.Context, out *tar.Writer, name string, size int64, content io.Reader) error {
	if err := out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600}); err != nil {
		return err
	}
	_, err := io.Copy(out, content)
	return errors.Join(err, ctx.Err())
}

// Restore fills a location that no server has used from a backup. The location may use another kind of database and
// blob storage than the server that was backed up.
func Restore(ctx context.Context, location storage.Location, r io.Reader) error {
	backend, err := blobs.OpenBackend(location)
	if err != nil {
		return err
	}
	in := tar.NewReader(r)
	header, err := in.Next()
	if err != nil || header.Name != dumpEntry {
		return fault.Mistake(errors.New("that is no backup of a server, or one that needs a newer ingot"), "")
	}
	return database.Restore(ctx, location.DatabaseAddress(), in, func() error { return restoreBlobs(ctx, backend, in) })
}

// restoreBlobs reads the entries that follow the dump, up to the mark that the backup is whole.
func restoreBlobs(ctx context.Context, backend *blobs.Backend, in *tar.Reader) error {
	for {
		header, err := in.Next()
		if err != nil {
			return fmt.Errorf("the backup breaks off: %w", err)
		}
		if header.Name == lastEntry {
			return nil
		}
		escapedProject, hash, _ := strings.Cut(strings.TrimPrefix(header.Name, blobPrefix), "/")
		project, _ := url.PathUnescape(escapedProject)
		id := digest.NewDigestFromEncoded(digest.SHA256, hash)
		if _, err := backend.PutContent(ctx, project, id, in); err != nil {
			return fmt.Errorf("cannot restore %.300q: %w", header.Name, err)
		}
	}
}
