package runner

import (
	"bytes"
	"strconv"
	"sync"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// The parts of what a step on a stock daemon writes, between its marks.
const (
	partBefore = iota
	partOutput
	partCode
	partEnv
	partOutputs
	partNetwork
	partAfter
)

// stepStream turns what one execution writes to the job's pipe into the
// reports that Ingot's own daemon would send.
type stepStream struct {
	mark   []byte
	handle func(daemon.StepReport) error
	// ended is closed after the last report, or when handle has failed with err.
	ended chan struct{}
	err   error

	part int
	// held may be the start of a mark.
	held  []byte
	parts [partAfter][]byte
}

func (s *stepStream) write(p []byte) {
	for s.held = append(s.held, p...); s.part < partAfter; {
		before, after, found := bytes.Cut(s.held, s.mark)
		for keep := min(len(s.mark)-1, len(before)); !found && keep > 0 && after == nil; keep-- {
			if bytes.HasSuffix(before, s.mark[:keep]) {
				before, after = before[:len(before)-keep], before[len(before)-keep:]
			}
		}
		s.take(before)
		s.held = append(s.held[:0], after...)
		if found {
			s.next()
		}
		if s.err != nil || s.part == partAfter {
			s.part = partAfter
			close(s.ended)
		} else if !found {
			return
		}
	}
	s.held = nil
}

func (s *stepStream) take(data []byte) {
	switch kept := &s.parts[s.part]; {
	case s.part == partOutput && len(data) > 0:
		s.err = s.handle(daemon.StepReport{Output: data})
	case s.part > partOutput:
		*kept = append(*kept, data[:min(len(data), daemon.MaxExport-len(*kept))]...)
	}
}

func (s *stepStream) next() {
	s.part++
	switch {
	case s.err != nil:
	case s.part == partOutput:
		s.err = s.handle(daemon.StepReport{Started: true})
	case s.part == partAfter:
		exit := &daemon.Exit{Env: s.parts[partEnv], Outputs: s.parts[partOutputs]}
		exit.Code, s.err = strconv.Atoi(string(s.parts[partCode]))
		if s.err == nil {
			s.err = s.handle(daemon.StepReport{Exit: exit})
		}
	}
}

// pipe is the client's end of a job's pipe.
type pipe struct {
	mu sync.Mutex
	// stream is nil between steps.
	stream *stepStream
}

func (p *pipe) use(stream *stepStream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stream = stream
}

// Write never fails, as the job's services share the connection.
func (p *pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stream != nil {
		p.stream.write(data)
	}
	return len(data), nil
}

func (p *pipe) Close() error { return nil }
