package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// The bounds of one answer.
const (
	windowLines = 5000
	windowBytes = 1 << 20
	maxMatches  = 200
	// searchBytes is how much one search reads, to the end of a line.
	searchBytes = 256 << 20
	maxSought   = 200
)

func (s *Server) getLog(ctx context.Context, b *bearer, w api.WatchRequest) (api.Log, error) {
	log, version, err := watch(ctx, s, w, func() (log api.Log, err error) {
		l, err := s.logFor(ctx, b, w.JobRef)
		if err != nil {
			return log, err
		}
		log = api.Log{Parts: []api.LogPart{}, Ended: l.ended}
		for _, part := range l.parts {
			text, err := l.open(ctx, part)
			part.Expired = errors.Is(err, errNoBlob)
			if err == nil {
				part.Bytes = text.size()
				part.Lines = text.lines()
				err = text.close()
			}
			if err != nil && !part.Expired {
				return log, err
			}
			log.Parts = append(log.Parts, part.LogPart)
		}
		return log, nil
	})
	log.Version = version
	return log, err
}

func (s *Server) readLog(ctx context.Context, b *bearer, w api.LogWindow) (lines api.Lines, err error) {
	l, err := s.logFor(ctx, b, w.JobRef)
	if err != nil {
		return lines, err
	} else if w.From < 0 || w.Count < 0 {
		return lines, invalid("lines count from 1; leave out `from` for the last ones")
	}
	i, err := l.index(w.Part)
	if err != nil {
		return lines, err
	}
	text, err := l.open(ctx, l.parts[i])
	if err != nil {
		return lines, expired(err)
	}
	defer func() { _ = text.close() }()
	return text.window(w.From, int64(min(cmp.Or(w.Count, 1000), windowLines)))
}

// window returns the last lines if from is 0. Where they are too large, it is the first of those that are left out.
func (t *logText) window(from, count int64) (w api.Lines, err error) {
	w = api.Lines{Lines: []api.Line{}, Total: t.lines()}
	first := cmp.Or(from, max(1, w.Total-count+1))
	size := 0
	if err := t.seek(first); err != nil {
		return w, err
	}
	for number := first; number <= w.Total && number-first < count; number++ {
		line, err := t.line(number)
		size += len(line.Text)
		if err != nil || size > windowBytes && from != 0 {
			return w, err
		}
		for w.Lines = append(w.Lines, line); size > windowBytes; w.Lines = w.Lines[1:] {
			size -= len(w.Lines[0].Text)
			w.Lines[0].Text = ""
		}
	}
	return w, nil
}

// line reads the next one.
func (t *logText) line(number int64) (api.Line, error) {
	const worthSeeking, longestRedrawn = 1 << 20, 16 << 20
	start := t.offset
	text, last, err := t.piece()
	if last {
		text = bytes.TrimSuffix(text, []byte{'\n'})
	}
	kept := min(len(text), api.MaxLine)
	for kept < len(text) && kept > api.MaxLine-utf8.UTFMax && !utf8.RuneStart(text[kept]) {
		kept--
	}
	line := api.Line{Number: number, Text: string(text[:kept])}
	tail := lastOf(nil, text)
	for err == nil && !last {
		if read := t.offset - start; read > longestRedrawn || read > worthSeeking && !bytes.ContainsRune(tail, '\r') {
			tail = nil
			last = true
			err = t.seek(number + 1)
		} else {
			text, last, err = t.piece()
			tail = lastOf(tail, text)
		}
	}
	line.Cut = t.offset - start - int64(kept)
	if number <= t.to.Feeds-t.from.Feeds {
		line.Cut--
	}
	if line.Cut == 0 {
		line.Text = strings.TrimSuffix(line.Text, "\r")
	} else if _, states, redrawn := bytes.Cut(bytes.TrimRight(tail, "\r\n"), []byte{'\r'}); redrawn {
		line.Text = string(states)
		line.Cut = 0
	}
	return line, err
}

// lastOf appends to tail, of which it keeps what a line can give.
func lastOf(tail, text []byte) []byte {
	tail = append(tail, text[max(0, len(text)-api.MaxLine):]...)
	return tail[max(0, len(tail)-api.MaxLine):]
}

// search is one under way.
type search struct {
	api.Matches
	sought []byte
	// left is how many more bytes it may read.
	left int64
}

func (s *Server) searchLog(ctx context.Context, b *bearer, request api.Search) (api.Matches, error) {
	l, err := s.logFor(ctx, b, request.JobRef)
	first := 0
	switch {
	case err != nil:
	case request.Text == "" || len(request.Text) > maxSought || request.After < 0:
		err = invalid("search for a text of 1 to %d bytes, after a line that is not negative", maxSought)
	case request.Part != "":
		first, err = l.index(request.Part)
	}
	if err != nil {
		return api.Matches{}, err
	}
	found := search{
		Matches: api.Matches{Matches: []api.Match{}},
		sought:  bytes.ToLower([]byte(request.Text)),
		left:    searchBytes,
	}
	for i, after := first, request.After; i < len(l.parts) && found.Next == nil && err == nil; i, after = i+1, 0 {
		var text *logText
		text, err = l.open(ctx, l.parts[i])
		if err == nil {
			err = errors.Join(found.through(text, api.LogPlace{Part: l.parts[i].ID, After: after}), text.close(),
				ctx.Err())
		} else if errors.Is(err, errNoBlob) {
			err = nil
		}
	}
	return found.Matches, err
}

func (s *search) through(t *logText, at api.LogPlace) error {
	// A match may lie across two pieces of a long line, with colour codes in it.
	const overlap = 16 * maxSought
	if err := t.seek(min(at.After, t.lines()) + 1); err != nil {
		return err
	}
	for ; at.After < t.lines(); at.After++ {
		if len(s.Matches.Matches) == maxMatches || s.left <= 0 {
			s.Next = &at
			return nil
		}
		var before []byte
		for matched, last := false, false; !last; {
			text, isLast, err := t.piece()
			if err != nil {
				return err
			}
			s.left = s.left - int64(len(text))
			last = isLast
			if matched {
				continue
			} else if len(before) > 0 {
				text = append(before, text...)
			}
			var around string
			around, matched = excerpt(text, s.sought)
			if matched {
				s.Matches.Matches = append(s.Matches.Matches, api.Match{
					Part:   at.Part,
					Number: at.After + 1,
					Text:   around,
				})
			} else if !last {
				before = bytes.Clone(text[len(text)-overlap:])
			}
		}
	}
	return nil
}

// excerpt returns some of a line around the first match of a text in lower case.
func excerpt(line, sought []byte) (string, bool) {
	const margin = 80
	if bytes.IndexByte(line, ansi.ESC) >= 0 {
		line = []byte(ansi.Strip(string(line)))
	}
	before, _, found := bytes.Cut(bytes.ToLower(line), sought)
	if !found {
		return "", false
	}
	// Case changes the number of bytes, but not that of runes.
	runes := bytes.Runes(line)
	at := utf8.RuneCount(before)
	return strings.TrimRight(string(runes[max(0, at-margin):min(len(runes), at+utf8.RuneCount(sought)+margin)]),
		"\r\n"), true
}

func (s *Server) downloadLog(w http.ResponseWriter, r *http.Request, b *bearer) error {
	ctx := r.Context()
	ref := jobOf(r)
	id := r.URL.Query().Get("part")
	l, err := s.logFor(ctx, b, ref)
	if err != nil {
		return err
	}
	parts := l.parts
	if id != "" {
		i, err := l.index(id)
		if err != nil {
			return err
		}
		parts = parts[i : i+1]
	}
	return attach(w, ref.Job+".log", func(w io.Writer) error {
		for _, part := range parts {
			if id == "" && (part.Status == api.Pending || part.Status == job.Skipped) {
				continue
			} else if err := l.copy(ctx, w, part, id == ""); err != nil {
				return err
			}
		}
		return nil
	})
}

// copy writes a part's text, and among others under a heading.
func (l *jobLog) copy(ctx context.Context, w io.Writer, part logPart, amongOthers bool) error {
	if amongOthers {
		kind := fmt.Sprint("step ", part.Step+1)
		if part.Service {
			kind = "service"
		} else if part.Attempt > 1 {
			kind += fmt.Sprint(" of attempt ", part.Attempt)
		}
		_, _ = fmt.Fprintf(w, "--- %s: %s\n", kind, printable(part.Name))
	}
	text, err := l.open(ctx, part)
	if amongOthers && errors.Is(err, errNoBlob) {
		_, err = io.WriteString(w, "ingot: this log has expired\n")
		return err
	} else if err != nil {
		return err
	}
	defer func() { _ = text.close() }()
	err = text.seek(1)
	if err == nil {
		_, err = text.in.WriteTo(w)
	}
	if err == nil && amongOthers && text.size() > 0 && text.to.Midline {
		_, err = io.WriteString(w, "\n")
	}
	return err
}
