package stock

import (
	"bytes"
	"strconv"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// part is one of the parts of what a process writes to the pipe. A mark stands between each two.
type part int

const (
	// partBefore is whatever an earlier process has left in the pipe.
	partBefore part = iota
	partOutput
	partCode
	partEnv
	partOutputs
	partNetwork
	// partAfter is whatever follows the last mark.
	partAfter
)

// stepStream turns what one process writes to the pipe into the reports that Ingot's own daemon would send.
type stepStream struct {
	mark   []byte
	handle func(daemon.StepReport) error
	// ended is closed after the last report, or when the stream has failed with err.
	ended chan struct{}
	err   error

	current part
	// pending holds the end of the data so far, where that may be the start of a mark.
	pending []byte
	// kept holds the parts that follow the output.
	kept [partAfter][]byte
}

func newStepStream(mark string, handle func(daemon.StepReport) error) *stepStream {
	return &stepStream{mark: []byte(mark), handle: handle, ended: make(chan struct{})}
}

// write takes the next data from the pipe, which may end anywhere.
func (s *stepStream) write(data []byte) {
	if s.current == partAfter {
		return
	}
	s.pending = append(s.pending, data...)
	for {
		content, rest, atMark := s.cut(s.pending)
		s.take(content)
		s.pending = append(s.pending[:0], rest...)
		if atMark && s.err == nil {
			s.beginNextPart()
		}

		if s.err != nil || s.current == partAfter {
			s.current = partAfter
			s.pending = nil
			close(s.ended)
			return
		}
		if !atMark {
			return
		}
	}
}

// cut splits data at its first mark. Without a mark, the rest is the longest end of data that could start one.
func (s *stepStream) cut(data []byte) (content, rest []byte, atMark bool) {
	content, rest, atMark = bytes.Cut(data, s.mark)
	if atMark {
		return content, rest, true
	}
	longest := min(len(s.mark)-1, len(data))
	for length := longest; length > 0; length-- {
		if bytes.HasSuffix(data, s.mark[:length]) {
			split := len(data) - length
			return data[:split], data[split:], false
		}
	}
	return data, nil, false
}

// take handles a piece of the current part.
func (s *stepStream) take(content []byte) {
	switch {
	case s.current == partOutput && len(content) > 0:
		s.err = s.handle(daemon.StepReport{Output: content})
	case s.current > partOutput:
		room := daemon.MaxExport - len(s.kept[s.current])
		s.kept[s.current] = append(s.kept[s.current], content[:min(len(content), room)]...)
	}
}

func (s *stepStream) beginNextPart() {
	s.current++
	switch s.current {
	case partOutput:
		s.err = s.handle(daemon.StepReport{Started: true})
	case partAfter:
		s.err = s.reportExit()
	}
}

func (s *stepStream) reportExit() error {
	code, err := strconv.Atoi(string(s.kept[partCode]))
	if err != nil {
		return err
	}
	exit := &daemon.Exit{Code: code, Env: s.kept[partEnv], Outputs: s.kept[partOutputs]}
	return s.handle(daemon.StepReport{Exit: exit})
}

// networkReport returns what the prologue has seen of the process's network. The stream must have ended.
func (s *stepStream) networkReport() string { return string(s.kept[partNetwork]) }
