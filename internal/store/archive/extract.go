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

// Walk calls visit with each entry of an archive and its content. It reads r
// to the end, so that a reader that checks a digest has its say.
func Walk(r io.Reader, visit func(Entry, io.Reader) error) error { return walk(r, visit, io.Discard) }

// WalkAll is Walk for a stranger's archive. It refuses anything after the end, which some tools would read.
func WalkAll(r io.Reader, visit func(Entry, io.Reader) error) error { return walk(r, visit, padding{}) }

type padding struct{}

func (padding) Write(p []byte) (int, error) {
	if slices.ContainsFunc(p, func(b byte) bool { return b != 0 }) {
		return 0, errors.New("the archive is damaged, or goes on after its end")
	}
	return len(p), nil
}

func walk(r io.Reader, visit func(Entry, io.Reader) error, after io.Writer) error {
	buffer := bufio.NewReaderSize(r, 256<<10)
	for in := tar.NewReader(buffer); ; {
		header, err := in.Next()
		if err == nil {
			err = visit(Entry{
				Path: path.Clean(header.Name),
				Mode: header.FileInfo().Mode(),
				Size: header.Size,
				Link: header.Linkname,
			}, in)
		} else if _, rest := io.Copy(after, buffer); rest != nil || errors.Is(err, io.EOF) {
			return rest
		}
		if err != nil {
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
	// A folder gets its mode last, as that may forbid writing in it.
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
	err = errors.Join(content(file), file.Chmod(mode.Perm()), file.Close())
	if err != nil {
		_ = root.Remove(name)
	}
	return err
}
