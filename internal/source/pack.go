package source

import (
	"context"
	"io"
	"io/fs"

	"github.com/ingot-ci/ingot/internal/store/archive"
)

// fileCost is the work of handling a file beyond its content, in bytes of content.
const fileCost = 8 << 10

// Cost estimates the work of packing and unpacking a hashed set, in bytes of content.
func (t *Tree) Cost(set Set) int64 {
	var cost int64
	for _, i := range set {
		cost += fileCost + t.files[i].size
	}
	return cost
}

// Pack writes a set as a tar archive, after Digest has hashed the set. It fails with ErrChanged unless the bytes that
// it packs are the bytes that were hashed. The archive also gets the folders above each of otherPaths.
func (t *Tree) Pack(ctx context.Context, set Set, w io.Writer, otherPaths ...string) error {
	packer := packer{
		tree:    t,
		archive: archive.NewWriter(w),
		buffer:  make([]byte, copyBufferSize),
		folders: map[string]bool{},
	}
	for _, name := range otherPaths {
		if err := packer.addFoldersAbove(name); err != nil {
			return err
		}
	}
	for _, i := range set {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := packer.addFile(&t.files[i]); err != nil {
			return err
		}
	}
	return packer.archive.Close()
}

// packer writes one archive.
type packer struct {
	tree    *Tree
	archive *archive.Writer
	buffer  []byte
	// folders holds the folders that the archive has so far.
	folders map[string]bool
}

// addFoldersAbove adds those folders of a path that the archive lacks, from the outermost on.
func (p *packer) addFoldersAbove(name string) error {
	for end := range len(name) {
		if name[end] != '/' || p.folders[name[:end]] {
			continue
		}
		folder := name[:end]
		p.folders[folder] = true
		if err := p.archive.Add(archive.Entry{Path: folder, Mode: fs.ModeDir | 0o755}); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) addFile(entry *file) error {
	if err := p.addFoldersAbove(entry.path); err != nil {
		return err
	}
	header := archive.Entry{Path: entry.path, Mode: entry.mode, Size: entry.size, Link: entry.linkTarget}
	if err := p.archive.Add(header); err != nil {
		return err
	}
	if !entry.mode.IsRegular() {
		return nil
	}

	_, sum, err := p.tree.copyAndHash(p.archive, entry, p.buffer)
	if err != nil {
		return err
	}
	return entry.checkSum(sum)
}
