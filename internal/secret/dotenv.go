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
	// MaxValue is the size of the largest secret. It keeps a value under Linux's limit for one variable.
	MaxValue = 100 << 10

	maxDotenvSize = 256 << 10
)

// These are the parts of an entry of a dotenv file. Each captures the name, or the value without its quotes.
const (
	entryName    = `[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=`
	doubleQuoted = `"((?:[^"\\]|\\[\s\S])*)"`
	singleQuoted = `'([^']*)'`
	// A value in quotes may span lines, and a comment may follow it directly.
	quotedValue = `[ \t]*(?:` + doubleQuoted + `|` + singleQuoted + `)[ \t]*(?:#.*)?`
	// A value without quotes may be empty. It may hold a #, so only a # after a space starts a comment.
	bareValue = `(|[ \t]*[^"'\s].*?)(?:[ \t]+#.*)?[ \t]*`
)

var (
	entryPattern = regexp.MustCompile(`^` + entryName + `(?:` + quotedValue + `|` + bareValue + `)(?:\n|$)`)
	// ignoredLinePattern matches a blank line or a comment.
	ignoredLinePattern = regexp.MustCompile(`^[ \t]*(#.*)?(\n|$)`)
	// doubleQuoteEscapes undoes the escapes within double quotes. Any other backslash stays.
	doubleQuoteEscapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// ParseDotenv reads NAME=VALUE lines. Its errors give a line's number, and never its text.
//
// It uses no dotenv library, because those expand $NAME, drop backslashes, or quote the file in their errors. Any of
// these would spoil or leak a password.
func ParseDotenv(file io.Reader) (map[string]string, error) {
	text, err := readDotenvText(file)
	if err != nil {
		return nil, err
	}

	values := map[string]string{}
	offset := 0
	for offset < len(text) {
		if ignored := ignoredLinePattern.FindString(text[offset:]); ignored != "" {
			offset += len(ignored)
			continue
		}
		match := entryPattern.FindStringSubmatch(text[offset:])
		if match == nil {
			line := 1 + strings.Count(text[:offset], "\n")
			return nil, fmt.Errorf("line %d is not NAME=VALUE, or its quote is never closed", line)
		}
		offset += len(match[0])

		// At most one of the three kinds of value has matched, and the others are empty.
		name := match[1]
		inDoubleQuotes := doubleQuoteEscapes.Replace(match[2])
		inSingleQuotes := match[3]
		bare := strings.TrimSpace(match[4])
		values[name] = inDoubleQuotes + inSingleQuotes + bare
	}
	return values, nil
}

// readDotenvText returns a file as UTF-8 whose lines end in "\n". A byte order mark may select UTF-16.
func readDotenvText(file io.Reader) (string, error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, maxDotenvSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxDotenvSize {
		return "", errors.New("the file is larger than 256 KiB")
	}
	text := string(data)
	if strings.ContainsRune(text, 0) {
		return "", errors.New("the file is not text; save it as UTF-8")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}
