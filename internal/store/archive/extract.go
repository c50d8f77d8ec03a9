package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Walk calls visit with each entry of an archive and its content. It reads r to its end, because a reader from
// the store reports a damaged blob only there.
func Walk(r io.Reader, visit func(Entry, io.Reader) error) error {
	return walk(r, visit, io.Discard)
}

// WalkAll is Walk for an archive that is not trusted. It refuses any data after the archive's end marker, which
// some tools would read as more entries.
func WalkAll(r io.Reader, visit func(Entry, io.Reader) error) error {
	return walk(r, visit, padding{})
}

// padding is a writer that accepts only zero bytes.
type padding struct{}

func (padding) Write(p []byte) (int, error) {
	if slices.ContainsFunc(p, func(b byte) bool { return b != 0 }) {
		return 0, errors.New("the archive is damaged, or goes on after its end")
	}
	return len(p), nil
}

// walk visits the entries of an archive, and then copies the rest of r to trailer.
func walk(r io.Reader, visit func(Entry, io.Reader) error, trailer io.Writer) error {
	buffer := bufio.NewReaderSize(r, 256<<10)
	in := tar.NewReader(buffer)
	for {
		header, err := in.Next()
		if err != nil {
			// If the header is malformed because the blob is damaged, reading on gives the better error.
			if _, err := io.Copy(trailer, buffer); err != nil {
				return err
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		entry := Entry{
			Path: path.Clean(header.Name),
			Mode: header.FileInfo().Mode(),
			Size: header.Size,
			Link: header.Linkname,
		}
		if err := visit(entry, in); err != nil {
			return err
		}
	}
}

// Extract writes an archive into the folder sub of root, over what is there.
// It replaces links and never follows one, so nothing lands elsewhere. The
// setuid and setgid bits are dropped: a job must not gain its caller's rights.
func Extract(r io.Reader, root *os.Root, sub string) error {
	if err := makeFolder(root, sub); err != nil {
		return err
	}
	made := map[string]bool{".": true}
	var folders []Entry
	err := Walk(r, func(entry Entry, content io.Reader) error {
		// An entry must lie in a folder that the archive itself has made, and must not replace such a folder.
		// Otherwise a link among the entries could lead later ones elsewhere.
		if !filepath.IsLocal(entry.Path) || entry.Path == "." || !made[path.Dir(entry.Path)] || made[entry.Path] {
			return fmt.Errorf("the archive's entry %q is out of place", entry.Path)
		}
		name := path.Join(sub, entry.Path)
		if entry.Mode.IsDir() {
			made[entry.Path] = true
			folders = append(folders, entry)
			return makeFolder(root, name)
		}
		if err := root.RemoveAll(name); err != nil {
			return err
		}
		if entry.Mode.Type() == fs.ModeSymlink {
			return root.Symlink(entry.Link, name)
		}
		return writeFile(root, name, entry.Mode, func(w io.Writer) error {
			_, err := io.Copy(w, content)
			return err
		})
	})
	// A folder gets its mode last, as the mode may forbid writing in the folder.
	for _, folder := range slices.Backward(folders) {
		err = errors.Join(err, root.Chmod(path.Join(sub, folder.Path), folder.Mode&(fs.ModePerm|fs.ModeSticky)))
	}
	return err
}

// Place writes one file into the folder sub of root, as Extract would.
func Place(root *os.Root, sub, name string, content func(io.Writer) error) error {
	if err := makeFolder(root, sub); err != nil {
		return err
	}
	if err := root.RemoveAll(path.Join(sub, name)); err != nil {
		return err
	}
	return writeFile(root, path.Join(sub, name), 0o644, content)
}

// makeFolder makes sure that name is a folder that its owner can write. It replaces a file or a link of that name.
func makeFolder(root *os.Root, name string) error {
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		return root.Chmod(name, info.Mode()|0o700)
	}
	if err := root.RemoveAll(name); err != nil {
		return err
	}
	return root.Mkdir(name, 0o755)
}

func writeFile(root *os.Root, name string, mode fs.FileMode, content func(io.Writer) error) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = content(file)
	if err == nil {
		err = file.Chmod(mode.Perm())
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = root.Remove(name)
	}
	return err
}
