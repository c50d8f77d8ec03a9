package jobnet

import (
	"bufio"
	"io"
	"iter"
)

// tap is a stream whose bytes a parser sees before whoever reads them does. So
// what a request asks for is noted before it can have any effect.
type tap struct {
	stream
	// unparsed is what the parser has yet to get of the latest read.
	unparsed []byte
	// resume runs the parser until it needs more. It is false once the parser has returned.
	resume func() (struct{}, bool)
	// stop gives the parser the end of the stream.
	stop func()
}

// newTap returns a tap that the caller must stop.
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
	tap  *tap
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
