package images

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/pkg/archive/compression"

	"github.com/ingot-ci/ingot/internal/system"
)

// fileSet is the content of a folder or a tar file.
type fileSet interface {
	has(name string) bool
	open(name string) (io.ReadCloser, error)
	// members returns every entry. The root, if present, is named ".".
	members() ([]member, error)
	close()
}

// member is a file of a root filesystem.
type member struct {
	header tar.Header
	// identity is equal for the hard links to one file, and differs between all other members.
	identity system.Identity
	open     func() (io.ReadCloser, error)
}

func copyFrom(w io.Writer, open func() (io.ReadCloser, error)) error {
	r, err := open()
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(w, r)
	return err
}

// folder is a fileSet on disk.
type folder struct {
	root *os.Root
}

func (f folder) has(name string) bool {
	_, err := f.root.Stat(name)
	return err == nil
}

func (f folder) open(name string) (io.ReadCloser, error) { return f.root.Open(name) }

func (f folder) close() { _ = f.root.Close() }

func (f folder) members() ([]member, error) {
	var members []member
	err := fs.WalkDir(f.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSocket {
			return err
		}
		info, err := f.root.Lstat(name)
		if err != nil {
			return err
		}
		var link string
		if entry.Type() == fs.ModeSymlink {
			link, err = f.root.Readlink(name)
			if err != nil {
				return err
			}
		}
		header, err := tar.FileInfoHeader(info, link)
		if err != nil {
			return err
		}
		header.Name = name
		members = append(members, member{
			header: *header,
			// Where the system gives files no identity, each gets its place in the list.
			identity: cmp.Or(system.Identify(info), system.Identity{Inode: uint64(len(members))}),
			open:     func() (io.ReadCloser, error) { return f.open(name) },
		})
		return nil
	})
	return members, err
}

// tarFile is the fileSet of a tar archive. The files' contents are copied to a spool file, so that they can be read
// in any order.
type tarFile struct {
	spool  *os.File
	byName map[string]member
}

// cleanName returns a name from a tar archive as a clean relative path, which cannot lead out of the archive.
func cleanName(name string) string {
	return path.Clean(strings.TrimPrefix(path.Clean("/"+name), "/"))
}

// readTar reads a tar archive, which may be compressed. The tarFile takes over the empty file spool.
func readTar(r io.Reader, spool *os.File) (*tarFile, error) {
	plain, err := compression.DecompressStream(r)
	if err != nil {
		return nil, err
	}
	defer plain.Close()

	files := &tarFile{spool: spool, byName: map[string]member{}}
	in := tar.NewReader(plain)
	var spooled int64
	for position := uint64(0); ; position++ {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, fmt.Errorf(
				"it is neither a folder nor a whole tar file, plain or compressed with gzip or zstd: %w", err)
		}
		start := spooled
		size, err := io.Copy(spool, in)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", header.Name, err)
		}
		spooled += size

		entry := member{
			header:   *header,
			identity: system.Identity{Inode: position},
			open: func() (io.ReadCloser, error) {
				return io.NopCloser(io.NewSectionReader(spool, start, size)), nil
			},
		}
		if header.Typeflag == tar.TypeLink {
			target, found := files.byName[cleanName(header.Linkname)]
			if !found {
				return nil, fmt.Errorf("%s is a hard link to %s, which is missing", header.Name, header.Linkname)
			}
			entry = target
		}
		entry.header.Name = cleanName(header.Name)
		files.byName[entry.header.Name] = entry
	}
}

func (t *tarFile) has(name string) bool {
	_, found := t.byName[cleanName(name)]
	return found
}

func (t *tarFile) open(name string) (io.ReadCloser, error) {
	entry, found := t.byName[cleanName(name)]
	// Docker saves a repeated layer as a link to its first copy.
	if found && entry.header.Typeflag == tar.TypeSymlink {
		entry, found = t.byName[cleanName(path.Join(path.Dir(name), entry.header.Linkname))]
	}
	if !found {
		return nil, fmt.Errorf("%s is missing from it", name)
	}
	return entry.open()
}

func (t *tarFile) members() ([]member, error) {
	return slices.Collect(maps.Values(t.byName)), nil
}

func (t *tarFile) close() { _ = t.spool.Close() }
