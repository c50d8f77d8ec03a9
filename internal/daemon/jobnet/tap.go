package jobnet

import (
	"bufio"
	"io"
	"iter"
)

// tap is a stream whose bytes a parser sees before the stream's reader does. So the host that a request names is
// recorded before the request can have any effect. The parser runs as a coroutine of Read.
type tap struct {
	stream
	// unparsed is the part of the latest read that the parser has not had yet.
	unparsed []byte
	// resume runs the parser until it needs more bytes. It returns false once the parser has returned.
	resume func() (struct{}, bool)
	// stop gives the parser the end of the stream.
	stop func()
}

// newTap returns a tap on a stream. The caller must call the tap's stop.
func newTap(tapped stream, parse func(*bufio.Reader)) *tap {
	t := &tap{stream: tapped}
	t.resume, t.stop = iter.Pull(func(wait func(struct{}) bool) {
		parse(bufio.NewReader(tapReader{t, wait}))
	})
	return t
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.stream.Read(p)
	if n > 0 {
		t.unparsed = p[:n]
		t.resume()
	}
	return n, err
}

// tapReader is the parser's end of a tap.
type tapReader struct {
	tap *tap
	// wait suspends the parser until the next read. It returns false once the tap has been stopped.
	wait func(struct{}) bool
}

func (r tapReader) Read(p []byte) (int, error) {
	for len(r.tap.unparsed) == 0 {
		if !r.wait(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, r.tap.unparsed)
	r.tap.unparsed = r.tap.unparsed[n:]
	return n, nil
}
