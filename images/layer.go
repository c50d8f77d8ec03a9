package images

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/system"
)

// writeLayer writes a root filesystem as a layer whose bytes depend only on the files' names, contents, modes and
// owners. Whoever owns the top folder becomes root, so it does not matter which user unpacked the files.
func writeLayer(ctx context.Context, w io.Writer, members []member) error {
	byName := layerMembers(members)
	top := byName["."].header
	delete(byName, ".")
	if len(byName) == 0 {
		return errors.New("it holds no files")
	}
	addMissingFolders(byName)

	buffer := bufio.NewWriterSize(w, 256<<10)
	out := tar.NewWriter(buffer)
	firstName := map[system.Identity]string{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		file := byName[name]
		header := normalHeader(file.header, top)
		if header.Typeflag == tar.TypeReg {
			if first, linked := firstName[file.identity]; linked {
				header.Typeflag = tar.TypeLink
				header.Linkname = first
				header.Size = 0
			} else {
				firstName[file.identity] = name
			}
		}
		if err := writeMember(ctx, out, header, file); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if err := out.Close(); err != nil {
		return err
	}
	return buffer.Flush()
}

// layerMembers returns the files, folders and links by name. Devices are left out, as only root could unpack
// them and the container runtime makes its own.
func layerMembers(members []member) map[string]member {
	byName := map[string]member{}
	for _, file := range members {
		if file.header.Typeflag == tar.TypeGNUSparse {
			file.header.Typeflag = tar.TypeReg
		}
		switch file.header.Typeflag {
		case tar.TypeReg, tar.TypeDir, tar.TypeSymlink:
			byName[file.header.Name] = file
		}
	}
	return byName
}

// addMissingFolders adds the parent folders that a tar archive has no entries for.
func addMissingFolders(byName map[string]member) {
	for _, name := range slices.Collect(maps.Keys(byName)) {
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			if _, exists := byName[parent]; exists {
				break
			}
			byName[parent] = member{header: tar.Header{Name: parent, Typeflag: tar.TypeDir, Mode: 0o755}}
		}
	}
}

func writeMember(ctx context.Context, out *tar.Writer, header *tar.Header, file member) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	if header.Typeflag != tar.TypeReg {
		return nil
	}
	return copyFrom(out, file.open)
}

// normalHeader returns a file's header without what varies between machines. top is the header of the top folder,
// whose owner and group become root's.
func normalHeader(from, top tar.Header) *tar.Header {
	header := &tar.Header{
		Name:     from.Name,
		Typeflag: from.Typeflag,
		Mode:     from.Mode & 0o7777,
		ModTime:  archive.Epoch,
		Format:   tar.FormatGNU,
	}
	if from.Uid != top.Uid {
		header.Uid = from.Uid
	}
	if from.Gid != top.Gid {
		header.Gid = from.Gid
	}
	switch from.Typeflag {
	case tar.TypeDir:
		header.Name += "/"
	case tar.TypeSymlink:
		header.Linkname = from.Linkname
		header.Mode = 0o777
	default:
		header.Size = from.Size
	}
	return header
}
