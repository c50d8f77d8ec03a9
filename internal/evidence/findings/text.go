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
	// maxHead is how many bytes at the start of a file are used to detect its format.
	maxHead = 64 << 10
	// maxLine is the most bytes in a line of a line-based format.
	maxLine = 1 << 20
)

var errTruncatedLine = errors.New("it is cut short: the last line has no line break")

// decodeText returns a file's content as UTF-8, following its byte order mark. It also returns the head of that text,
// without the white space around it. The head is valid until the text is read.
func decodeText(content io.Reader) (text io.Reader, head []byte, err error) {
	buffered := bufio.NewReaderSize(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), maxHead)
	head, err = buffered.Peek(maxHead)
	isWholeFile := errors.Is(err, io.EOF)
	if err != nil && !isWholeFile {
		return nil, nil, err
	}
	head = bytes.TrimSpace(head)
	if isWholeFile && len(head) == 0 {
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

// eachLine calls visit with each line that is not blank, trimmed of white space, and then calls checkEnd. It adds the
// line's number to any error.
func eachLine(text io.Reader, visit func(line string, hasLineBreak bool) error, checkEnd func() error) error {
	lines := bufio.NewReaderSize(text, maxLine)
	for number := 1; ; number++ {
		isLast, err := visitNextLine(lines, visit)
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if !isLast {
			continue
		}
		if err := checkEnd(); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		return nil
	}
}

// visitNextLine reads one line, and calls visit unless the line is blank.
func visitNextLine(lines *bufio.Reader, visit func(line string, hasLineBreak bool) error) (isLast bool, err error) {
	line, err := lines.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return false, fmt.Errorf("it is longer than %d bytes", maxLine)
	}
	isLast = errors.Is(err, io.EOF)
	if err != nil && !isLast {
		return false, err
	}
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return isLast, nil
	}
	return isLast, visit(string(line), !isLast)
}

// parseUnsigned parses a decimal integer that fits in the given number of bits. Its error calls the integer label.
func parseUnsigned(text, label string, bits int) (uint64, error) {
	// A longer number that fits is padded with zeros. It may be the start of an attribute that the scanner has clipped.
	const maxDigits = 20
	number, err := strconv.ParseUint(text, 10, bits)
	if err != nil || len(text) > maxDigits {
		return 0, fmt.Errorf("%.24q is not a %s", text, label)
	}
	return number, nil
}
