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
)

// writeLayer writes a root filesystem in a form that depends only on its names,
// contents, modes and owners. Whoever owns its top folder becomes root, so
// that it does not matter who unpacked it. Devices are left out, as only root
// could unpack them and the runtime brings its own.
func writeLayer(ctx context.Context, w io.Writer, members []member) error {
	byName := map[string]member{}
	for _, m := range members {
		switch m.header.Typeflag {
		case tar.TypeGNUSparse:
			m.header.Typeflag = tar.TypeReg
			fallthrough
		case tar.TypeReg, tar.TypeDir, tar.TypeSymlink:
			byName[m.header.Name] = m
		}
	}
	top := byName["."].header
	delete(byName, ".")
	if len(byName) == 0 {
		return errors.New("it holds no files")
	}
	for _, name := range slices.Collect(maps.Keys(byName)) {
		for parent := path.Dir(name); parent != "." && byName[parent].header.Name == ""; parent = path.Dir(parent) {
			byName[parent] = member{header: tar.Header{Name: parent, Typeflag: tar.TypeDir, Mode: 0o755}}
		}
	}

	buffer := bufio.NewWriterSize(w, 256<<10)
	out := tar.NewWriter(buffer)
	firstName := map[[2]uint64]string{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		m := byName[name]
		header := normalHeader(m.header, top)
		if header.Typeflag == tar.TypeReg {
			if first, linked := firstName[m.inode]; linked {
				header.Typeflag = tar.TypeLink
				header.Linkname = first
				header.Size = 0
			} else {
				firstName[m.inode] = name
			}
		}
		err := errors.Join(ctx.Err(), out.WriteHeader(header))
		if err == nil && header.Typeflag == tar.TypeReg {
			err = copyFrom(out, m.open)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return errors.Join(out.Close(), buffer.Flush())
}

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
