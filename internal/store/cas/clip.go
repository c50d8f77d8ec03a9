package cas

import (
	"bytes"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/system"
)

// CrowdsDisk reports whether the blob has left next to no room on its disk.
func (w *Writer) CrowdsDisk() bool {
	const little = 16 << 20
	free, err := system.FreeSpace(w.store.dir)
	return err == nil && free < little && w.size > free
}

// Clip frees the disk of all but so many bytes at each end of what has been written.
// A note, in which %d is the number of bytes that are gone, stands between the two.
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
	// The blocks that the file keeps are its own, so that no other writer can take the room that this needs.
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
