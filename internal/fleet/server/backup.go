package server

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
)

// A backup is a tar of the database's dump, each blob as blobs/PROJECT/HASH, and a mark that it is whole.
const (
	dumpEntry = "database.v1"
	lastEntry = "end"
)

// CheckUsed fails for storage in which no server has started, so that a mistyped home is not backed up as empty.
func (s Storage) CheckUsed() error {
	if _, err := os.Stat(s.database()); s.Database == "" && err != nil {
		return fault.Mistake(fmt.Errorf("no server has run in %s", s.Home.Dir),
			"give this command the server's INGOT_HOME, --database and --blobs")
	}
	return nil
}

// Backup writes all but the key of the secrets, while the server goes on. It returns how many blobs were gone.
func Backup(ctx context.Context, storage Storage, w io.Writer) (gone int, err error) {
	blobs, err := openBlobs(storage)
	if err != nil {
		return 0, err
	}
	db, err := database.Open(ctx, storage.database())
	if err != nil {
		return 0, err
	}
	defer db.Close()
	dump, err := os.CreateTemp(storage.path(), "dump")
	if err != nil {
		return 0, err
	}
	defer os.Remove(dump.Name())
	defer dump.Close()
	list, err := db.Dump(ctx, dump)
	if err != nil {
		return 0, err
	}
	out := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader) error {
		if err := out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600}); err != nil {
			return err
		}
		_, err := io.Copy(out, content)
		return errors.Join(err, ctx.Err())
	}
	size, _ := dump.Seek(0, io.SeekCurrent)
	if err := add(dumpEntry, size, io.NewSectionReader(dump, 0, size)); err != nil {
		return 0, err
	}
	for _, blob := range list {
		content, err := blobs.open(ctx, blob.Project, blob.Digest)
		if errors.Is(err, fs.ErrNotExist) {
			gone++
			continue
		} else if err == nil {
			err = errors.Join(add("blobs/"+url.PathEscape(blob.Project)+"/"+blob.Digest.Encoded(), blob.Size, content),
				content.Close())
		}
		if err != nil {
			return gone, err
		}
	}
	return gone, errors.Join(add(lastEntry, 0, strings.NewReader("")), out.Close())
}

// Restore fills storage that no server has used, of either kind.
func Restore(ctx context.Context, storage Storage, r io.Reader) error {
	blobs, err := openBlobs(storage)
	if err != nil {
		return err
	}
	in := tar.NewReader(r)
	if header, err := in.Next(); err != nil || header.Name != dumpEntry {
		return fault.Mistake(errors.New("that is no backup of a server, or one that needs a newer ingot"), "")
	}
	return database.Restore(ctx, storage.database(), in, func() error {
		for {
			header, err := in.Next()
			if err != nil {
				return fmt.Errorf("the backup breaks off: %w", err)
			} else if header.Name == lastEntry {
				return nil
			}
			escaped, hash, _ := strings.Cut(strings.TrimPrefix(header.Name, "blobs/"), "/")
			project, _ := url.PathUnescape(escaped)
			if _, err := blobs.put(ctx, project, digest.NewDigestFromEncoded(digest.SHA256, hash), in); err != nil {
				return fmt.Errorf("cannot restore %.300q: %w", header.Name, err)
			}
		}
	})
}
