package cas

import (
	"bytes"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/system"
)

// CrowdsDisk reports whether the disk is nearly full, and this blob takes more of it than is left.
func (w *Writer) CrowdsDisk() bool {
	const nearlyFull = 16 << 20
	free, err := system.FreeSpace(w.store.dir)
	return err == nil && free < nearlyFull && w.size > free
}

// Clip cuts the middle out of what has been written, and leaves keep bytes at each end. In place of the middle it
// puts note, in which %d stands for the number of bytes that were cut.
func (w *Writer) Clip(keep int64, note string) error {
	if w.size <= 2*keep {
		return nil
	}
	head := make([]byte, keep)
	tail := make([]byte, keep)
	if _, err := w.file.ReadAt(head, 0); err != nil {
		return err
	}
	if _, err := w.file.ReadAt(tail, w.size-keep); err != nil {
		return err
	}
	kept := bytes.Join([][]byte{head, tail}, fmt.Appendf(nil, note, w.size-2*keep))

	// Truncating to zero would free all blocks, and another writer could take them before they are written again.
	if err := w.file.Truncate(min(w.size, int64(len(kept)))); err != nil {
		return err
	}
	if _, err := w.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	w.digester = digest.SHA256.Digester()
	w.size = 0
	_, err := w.Write(kept)
	return err
}
