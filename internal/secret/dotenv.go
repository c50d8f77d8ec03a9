package secret

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxValue keeps a value under Linux's limit for one variable.
	MaxValue = 100 << 10
	maxFile  = 256 << 10
)

// The dotenv libraries expand $NAME, drop backslashes, or quote the file in
// their errors. Each would spoil or leak a password.
var (
	ignoredLine = regexp.MustCompile(`^[ \t]*(#.*)?(\n|$)`)
	entry       = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=` +
		`(?:[ \t]*(?:"((?:[^"\\]|\\[\s\S])*)"|'([^']*)')[ \t]*(?:#.*)?|(|[ \t]*[^"'\s].*?)(?:[ \t]+#.*)?[ \t]*)(?:\n|$)`)
	unescape = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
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
	values := map[string]string{}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	for rest := text; rest != ""; {
		if skipped := ignoredLine.FindString(rest); skipped != "" {
			rest = rest[len(skipped):]
			continue
		}
		m := entry.FindStringSubmatch(rest)
		if m == nil {
			line := 1 + strings.Count(text[:len(text)-len(rest)], "\n")
			return nil, fmt.Errorf("line %d is not NAME=VALUE, or its quote is never closed", line)
		}
		values[m[1]] = unescape.Replace(m[2]) + m[3] + strings.TrimSpace(m[4])
		rest = rest[len(m[0]):]
	}
	return values, nil
}
