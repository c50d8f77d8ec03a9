package web

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	escape = '\x1b'
	// maxSpans bounds the elements of one line. The text after them has no colour.
	maxSpans = 64
)

// span is text of one look. Class is made of the stylesheet's names alone.
type span struct{ Text, Class string }

// colour is 0 for the default, and otherwise one more than its place among a terminal's 16.
type colour uint8

// pen is a terminal's state, which carries over from line to line.
type pen struct {
	fore, back                               colour
	bold, faint, italic, underlined, inverse bool
}

// class never has two colours, so that whatever a job prints has contrast enough to be read.
func (p pen) class() string {
	const black, white, grey = 1, 8, 9
	var names []string
	if p.inverse {
		p.back = cmp.Or(p.fore, white)
	}
	switch {
	case p.back != 0 && p.back != black && p.back != grey:
		names = append(names, "on c"+strconv.Itoa(int(p.back-1)))
	case p.fore != 0:
		names = append(names, "c"+strconv.Itoa(int(p.fore-1)))
	case p.faint:
		names = append(names, "c8")
	}
	for i, set := range []bool{p.bold, p.italic, p.underlined} {
		if set {
			names = append(names, "biu"[i:i+1])
		}
	}
	return strings.Join(names, " ")
}

// read turns a line into spans. Of a line that redraws itself, the last state is left.
// Escapes other than colours are dropped, as are control characters and those that reorder text.
func (p *pen) read(line string) (spans []span) {
	var text strings.Builder
	class := p.class()
	returned := false
	flush := func() {
		if text.Len() > 0 {
			spans = append(spans, span{text.String(), class})
			text.Reset()
		}
	}
	for line != "" {
		r, size := utf8.DecodeRuneInString(line)
		switch {
		case r == escape:
			var parameters string
			var final byte
			size, parameters, final = sequence(line)
			switch {
			case final == 'm':
				p.set(parameters)
			case final == 'G' && (parameters == "" || parameters == "0" || parameters == "1"):
				returned = true
			}
			if next := p.class(); next != class && len(spans) < maxSpans {
				flush()
				class = next
				if len(spans) == maxSpans {
					class = ""
				}
			}
		case r == '\r':
			returned = true
		case r == '\t' || !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r):
			if returned {
				spans = nil
				class = p.class()
				returned = false
				text.Reset()
			}
			text.WriteRune(r)
		}
		line = line[size:]
	}
	flush()
	return spans
}

// sequence measures the escape sequence at the start of text, as ECMA-48 lays them out. final is 0 unless it is a control sequence.
func sequence(text string) (size int, parameters string, final byte) {
	within := func(low, high byte) bool { return size < len(text) && text[size] >= low && text[size] <= high }
	size = 1
	switch {
	case within('[', '['):
		size++
		for within(' ', '?') {
			size++
		}
		if within('@', '~') {
			return size + 1, text[2:size], text[size]
		}
	case within(']', '_') || within('P', 'P') || within('X', 'X'):
		// A string, such as a title or a link's target. Its terminator ESC \ is a sequence of its own.
		if end := strings.IndexAny(text[1:], "\a\x1b"); end >= 0 {
			return 1 + end, "", 0
		}
		return len(text), "", 0
	default:
		for within(' ', '/') {
			size++
		}
		if within('0', '~') {
			size++
		}
	}
	return size, "", 0
}

func (p *pen) set(parameters string) {
	if strings.ContainsAny(parameters, "<=>?") {
		return
	}
	for rest := strings.Split(parameters, ";"); len(rest) > 0; {
		parts := strings.Split(rest[0], ":")
		code, _ := strconv.Atoi(parts[0])
		rest = rest[1:]
		switch {
		case code == 0:
			*p = pen{}
		case code == 1:
			p.bold = true
		case code == 2:
			p.faint = true
		case code == 22:
			p.bold = false
			p.faint = false
		case code == 3, code == 23:
			p.italic = code == 3
		case code == 4, code == 24:
			p.underlined = code == 4 && parts[len(parts)-1] != "0"
		case code == 7, code == 27:
			p.inverse = code == 7
		case code >= 30 && code <= 37:
			p.fore = colour(code - 29)
		case code >= 90 && code <= 97:
			p.fore = colour(code - 81)
		case code >= 40 && code <= 47:
			p.back = colour(code - 39)
		case code >= 100 && code <= 107:
			p.back = colour(code - 91)
		case code == 39:
			p.fore = 0
		case code == 49:
			p.back = 0
		case code == 38, code == 48, code == 58:
			arguments := parts[1:]
			if len(parts) == 1 && len(rest) > 0 {
				count := min(len(rest), max(1, map[string]int{"5": 2, "2": 4}[rest[0]]))
				arguments = rest[:count]
				rest = rest[count:]
			}
			switch code {
			case 38:
				p.fore = extended(arguments)
			case 48:
				p.back = extended(arguments)
			}
		}
	}
}

// extended finds the nearest of the 16 to one of 256 colours, or to red, green and blue. The page may have no style attribute.
func extended(arguments []string) colour {
	fromEnd := func(i int) int {
		n, _ := strconv.ParseUint(arguments[len(arguments)-i], 10, 8)
		return int(n)
	}
	var r, g, b int
	switch {
	case len(arguments) >= 4 && arguments[0] == "2":
		r = fromEnd(3)
		g = fromEnd(2)
		b = fromEnd(1)
	case len(arguments) != 2 || arguments[0] != "5":
		return 0
	case fromEnd(1) < 16:
		return colour(fromEnd(1) + 1)
	case fromEnd(1) < 232:
		cube := fromEnd(1) - 16
		r = cube / 36 * 51
		g = cube / 6 % 6 * 51
		b = cube % 6 * 51
	default:
		r = (fromEnd(1)-232)*10 + 8
		g = r
		b = r
	}
	high := max(r, g, b)
	low := min(r, g, b)
	if high-low < 40 {
		return []colour{1, 9, 8, 16}[high/64]
	}
	nearest := colour(1)
	for bit, part := range []int{r, g, b} {
		if 2*part >= high+low {
			nearest += 1 << bit
		}
	}
	return nearest
}

// plain is what a terminal would show of some lines, without colours.
func plain(text string) string {
	var shown strings.Builder
	for line := range strings.Lines(text) {
		for _, s := range new(pen).read(line) {
			shown.WriteString(s.Text)
		}
		if strings.HasSuffix(line, "\n") {
			shown.WriteByte('\n')
		}
	}
	return shown.String()
}
