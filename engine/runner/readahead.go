package runner

import (
	"context"
	"io"
	"io/fs"
	"path"
	"sync"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/system/headroom"
	"github.com/ingot-ci/ingot/pipeline"
)

const (
	chunkSize = 512 << 10
	// chunksAhead is how many chunks are read at once, which hides the round trip to a daemon for small files.
	chunksAhead = 16
	// fullChunksAhead is how many of those may have the full size, as each takes several times that in memory.
	fullChunksAhead = 4
)

var dropHeadroom = sync.OnceFunc(headroom.Drop)

// chunk is the result of one read.
type chunk struct {
	data []byte
	err  error
}

// contentReader reads the content of the given files in chunks, ahead of its caller.
type contentReader struct {
	files sandbox.Filesystem
	// pending holds, in order, a channel for each read that has begun.
	pending chan chan chunk
	// fullChunks holds a token for each pending read of the full size.
	fullChunks chan struct{}
}

// readAhead starts to read the entries of a workspace, until the context ends. They must be taken in order.
func readAhead(ctx context.Context, files sandbox.Filesystem, entries []archive.Entry) *contentReader {
	r := &contentReader{
		files:      files,
		pending:    make(chan chan chunk, chunksAhead),
		fullChunks: make(chan struct{}, fullChunksAhead),
	}
	go r.requestAll(ctx, entries)
	return r
}

func (r *contentReader) requestAll(ctx context.Context, entries []archive.Entry) {
	defer close(r.pending)
	for _, entry := range entries {
		// The chunks of a large file would pile up while package headroom keeps the garbage collector from running.
		if entry.Size > chunksAhead*chunkSize {
			dropHeadroom()
		}
		name := path.Join(pipeline.Workspace, entry.Path)
		for offset := int64(0); offset < entry.Size; offset += chunkSize {
			length := min(chunkSize, entry.Size-offset)
			if err := r.request(ctx, name, int(offset), int(length)); err != nil {
				return
			}
		}
	}
}

// request begins one read, as soon as there is room for it.
func (r *contentReader) request(ctx context.Context, name string, offset, length int) error {
	if length == chunkSize {
		select {
		case r.fullChunks <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	result := make(chan chunk, 1)
	select {
	case r.pending <- result:
	case <-ctx.Done():
		return ctx.Err()
	}

	go func() {
		data, err := r.files.ReadAt(ctx, name, offset, length)
		result <- chunk{data, err}
	}()
	return nil
}

// copyNext writes the content of the next entry.
func (r *contentReader) copyNext(w io.Writer, entry archive.Entry) error {
	for left := entry.Size; left > 0; left -= chunkSize {
		result, open := <-r.pending
		if !open {
			return context.Canceled
		}
		part := <-result
		if left >= chunkSize {
			<-r.fullChunks
		}

		if part.err != nil {
			return part.err
		}
		if int64(len(part.data)) != min(left, chunkSize) {
			return &fs.PathError{Op: "read", Path: entry.Path, Err: io.ErrUnexpectedEOF}
		}
		if _, err := w.Write(part.data); err != nil {
			return err
		}
	}
	return nil
}
