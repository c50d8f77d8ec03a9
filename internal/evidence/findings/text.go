package findings

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxHead is how far into a file its format has to show.
	maxHead = 64 << 10
	// maxLine is the most bytes in a line of a format that is made of lines.
	maxLine = 1 << 20
)

var errMidLine = errors.New("it is cut short: the last line has no line break")

// decode returns a file's text, and how that starts after any blank space.
// The head is valid until the text is read.
func decode(content io.Reader) (text io.Reader, head []byte, err error) {
	buffered := bufio.NewReaderSize(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), maxHead)
	head, err = buffered.Peek(maxHead)
	head = bytes.TrimSpace(head)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, nil, err
	case err != nil && len(head) == 0:
		return nil, nil, errors.New("it is empty")
	}
	return buffered, head, nil
}

func startsWith(head []byte, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if bytes.HasPrefix(head, []byte(prefix)) {
			return true
		}
	}
	return false
}

// eachLine visits the lines that are not blank, trimmed, and says of each
// whether a line break ends it. Then it calls end. Errors gain a line number.
func eachLine(text io.Reader, visit func(line string, ended bool) error, end func() error) error {
	lines := bufio.NewReaderSize(text, maxLine)
	for number := 1; ; number++ {
		raw, err := lines.ReadSlice('\n')
		last := errors.Is(err, io.EOF)
		switch line := bytes.TrimSpace(raw); {
		case errors.Is(err, bufio.ErrBufferFull):
			err = fmt.Errorf("it is longer than %d bytes", maxLine)
		case err != nil && !last:
		case len(line) > 0:
			err = visit(string(line), !last)
		default:
			err = nil
		}
		if err == nil && last {
			err = end()
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if last {
			return nil
		}
	}
}

// natural parses a whole number that is not negative and fits in so many bits.
func natural(text, what string, bits int) (uint64, error) {
	const maxDigits = 20 // More are zeros, of an attribute whose end may not have been kept.
	n, err := strconv.ParseUint(text, 10, bits)
	if err != nil || len(text) > maxDigits {
		return 0, fmt.Errorf("%.24q is not a %s", text, what)
	}
	return n, nil
}
