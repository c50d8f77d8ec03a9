package logs

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

// wholeText is a source without an index.
type wholeText string

func (w wholeText) openNear(record.Position) (io.Reader, record.Position, error) {
	return strings.NewReader(string(w)), record.Position{}, nil
}

func (wholeText) close() {}

// FuzzLogWindow reads a part that lies between others in a stream.
func FuzzLogWindow(f *testing.F) {
	f.Add("before", "one\r\n\ntwo", "after\n", uint8(2), "O")
	f.Add("\n", "\x1b[31mİ\xff\n", "", uint8(0), "i")
	f.Fuzz(func(t *testing.T, before, content, after string, from uint8, query string) {
		// No line is long enough to be cut.
		content = content[:min(len(content), api.MaxLine)]
		start := record.Position{}.After([]byte(before))
		stream := wholeText(before + content + after)
		reader := &partReader{source: stream, from: start, to: start.After([]byte(content))}

		var want []api.Line
		number := int64(0)
		for line := range strings.Lines(content) {
			number++
			if number >= int64(from) {
				line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
				want = append(want, api.Line{Number: number, Text: line})
			}
		}
		got, err := reader.window(int64(from), maxWindowLines)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(got.Lines, want) {
			t.Errorf("from line %d, got %v, want %v", from, got.Lines, want)
		}

		if err := newSearch(query).scan(reader, api.LogPlace{After: int64(from)}); err != nil {
			t.Fatal(err)
		}
	})
}
