package secret

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/joho/godotenv"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxValue keeps a value under Linux's limit for one variable.
	MaxValue = 100 << 10
	maxFile  = 256 << 10
)

// ParseDotenv reads NAME=VALUE lines. Its errors name a line, and never quote it.
func ParseDotenv(r io.Reader) (map[string]string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFile+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxFile:
		return nil, errors.New("the file is larger than 256 KiB")
	case strings.ContainsRune(string(data), 0):
		return nil, errors.New("the file is not text; save it as UTF-8")
	}
	// The library would expand $NAME and so cut a password short. NUL stands in for the $.
	text := strings.ReplaceAll(string(data), "$", "\x00")

	// The library's errors quote the file and give no line. So it gets one entry
	// at a time, and more lines only while a quote may be open.
	values := map[string]string{}
	number, first, start, end := 0, 1, 0, 0
	for line := range strings.Lines(text) {
		number++
		end += len(line)
		if number > first && !strings.ContainsAny(line, `"'`) {
			continue
		}
		entry, err := godotenv.Unmarshal(text[start:end])
		if _, unnamed := entry[""]; unnamed || err != nil && !strings.HasPrefix(err.Error(), "unterminated") {
			break
		}
		if err == nil {
			for name, value := range entry {
				values[name] = strings.ReplaceAll(value, "\x00", "$")
			}
			first, start = number+1, end
		}
	}
	if start < len(text) {
		return nil, fmt.Errorf("line %d is not NAME=VALUE, or its quote is never closed", first)
	}
	return values, nil
}
