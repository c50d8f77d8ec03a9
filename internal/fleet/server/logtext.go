package server

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sort"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// logText reads one part of a log, from any line on. The caller closes it.
type logText struct {
	from, to record.Position
	// near returns what follows a place that is not after a position's feed, or without a feed its byte.
	near  func(record.Position) (io.Reader, record.Position, error)
	close func() error

	// in is at the byte offset.
	in     *bufio.Reader
	offset int64
}

func (t *logText) size() int64 { return t.to.Bytes - t.from.Bytes }

func (t *logText) lines() int64 {
	if t.size() > 0 && t.to.Midline {
		return t.to.Feeds - t.from.Feeds + 1
	}
	return t.to.Feeds - t.from.Feeds
}

// open fails with errNoBlob for a part that has expired.
func (l *jobLog) open(ctx context.Context, part logPart) (*logText, error) {
	if part.blob == nil {
		return &logText{
			from:  part.from,
			to:    part.to,
			close: func() error { return nil },
			near: func(after record.Position) (io.Reader, record.Position, error) {
				r := &streamReader{ctx: ctx, log: l, end: after, rows: 1}
				err := r.fill()
				return r, record.Position{
					Bytes: r.end.Bytes - int64(len(r.text)),
					Feeds: r.end.Feeds - int64(bytes.Count(r.text, []byte{'\n'})),
				}, err
			},
		}, nil
	}
	file, err := l.openBlob(ctx, l.project, part.blob.Digest)
	if err != nil {
		return nil, err
	}
	index, err := l.lineIndex(file, part.blob.Digest)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logText{
		to:    index[len(index)-1],
		close: file.Close,
		near: func(after record.Position) (io.Reader, record.Position, error) {
			i := sort.Search(len(index), func(i int) bool {
				return index[i].Feeds > after.Feeds || index[i].Feeds == after.Feeds && index[i].Bytes > after.Bytes
			})
			return io.NewSectionReader(file, index[i-1].Bytes, math.MaxInt64), index[i-1], nil
		},
	}, nil
}

// lineIndex returns positions in a blob from its start to its end. Those of a large one are kept.
func (l *jobLog) lineIndex(file *os.File, d digest.Digest) ([]record.Position, error) {
	scratch, err := l.blobs.scratch(l.project)
	if err != nil {
		return nil, err
	}
	kept := cas.NewTable[[]record.Position](scratch, "lines.v1")
	if index, found := kept.Get(d.String()); found && len(index) > 0 {
		return index, nil
	}
	index := []record.Position{{}}
	piece := make([]byte, 256<<10)
	for err == nil {
		var n int
		n, err = file.Read(piece)
		index = append(index, index[len(index)-1].After(piece[:n]))
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	} else if len(index) > 4 {
		_ = kept.Set(d.String(), index)
	}
	return index, nil
}

// streamReader reads a job's stream from the database.
type streamReader struct {
	ctx context.Context
	log *jobLog
	// text has not been read, and lasts until end. rows is how many to ask for next.
	text []byte
	end  record.Position
	rows int
}

func (r *streamReader) fill() (err error) {
	const aim = 1 << 20
	if err := r.ctx.Err(); err != nil {
		return err
	} else if r.text, r.end, err = r.log.db.Events().Output(r.ctx, r.log.Run, r.log.Job, r.end, r.rows); err != nil {
		return err
	} else if len(r.text) == 0 {
		// The run has expired meanwhile.
		return database.ErrNotFound
	}
	r.rows = max(1, min(4*r.rows, 1024, r.rows*aim/len(r.text)))
	return nil
}

func (r *streamReader) Read(p []byte) (int, error) {
	if len(r.text) == 0 {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.text)
	r.text = r.text[n:]
	return n, nil
}

// seek goes to the start of a line, or to the end if there are fewer.
func (t *logText) seek(line int64) error {
	if t.in == nil {
		t.in = bufio.NewReaderSize(nil, 64<<10)
	}
	if line > t.lines() {
		t.in.Reset(bytes.NewReader(nil))
		t.offset = t.to.Bytes
		return nil
	}
	feeds := t.from.Feeds + line - 1
	after := t.from
	if line > 1 {
		after = record.Position{Feeds: feeds - 1, Bytes: math.MaxInt64}
	}
	r, at, err := t.near(after)
	if err != nil {
		return err
	}
	t.in.Reset(io.LimitReader(r, t.to.Bytes-at.Bytes))
	t.offset = at.Bytes
	if line == 1 {
		_, err = t.in.Discard(int(t.from.Bytes - at.Bytes))
		t.offset = t.from.Bytes
		return err
	}
	for at.Feeds < feeds {
		if _, last, err := t.piece(); err != nil {
			return err
		} else if last {
			at.Feeds++
		}
	}
	return nil
}

// piece returns more of a line, and whether that is its last. It is valid until the next call.
func (t *logText) piece() (text []byte, last bool, err error) {
	text, err = t.in.ReadSlice('\n')
	t.offset += int64(len(text))
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return text, t.offset == t.to.Bytes, nil
	case errors.Is(err, io.EOF) && t.offset == t.to.Bytes:
		return text, true, nil
	}
	return text, true, err
}
