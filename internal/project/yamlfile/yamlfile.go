// Package yamlfile reads a YAML file of one document. If the file is invalid, it names what an editor or a paste
// may have done to it.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// Decode reads the content of the named file into a value, and refuses fields that a struct lacks. Its errors start
// with the file's name, and wrap io.EOF if there is no document.
func Decode(name string, data []byte, into any) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(into); err != nil {
		return explain(name, data, err)
	}

	// A further document would silently not apply, so only empty ones may follow.
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return explain(name, data, err)
		}
		if next.Content[0].ShortTag() != "!!null" {
			return fmt.Errorf("%s:%d: a second YAML document starts here; remove the --- line", name, next.Line)
		}
	}
}

// explain adds the file's name to an error of the decoder, and to a syntax error also its likely cause.
func explain(name string, data []byte, err error) error {
	_, isWellFormed := errors.AsType[*yaml.TypeError](err)
	if !isWellFormed && !errors.Is(err, io.EOF) {
		for i, line := range Lines(data) {
			if cause := accident(line); cause != "" {
				return fmt.Errorf("%s: %w; line %d %s", name, err, i+1, cause)
			}
		}
	}
	return fmt.Errorf("%s: %w", name, err)
}

// lineBreaks turns all that YAML takes for the end of a line into a line feed.
var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

// Lines returns a file's lines as YAML counts them.
func Lines(data []byte) []string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return strings.Split(lineBreaks.Replace(text), "\n")
}

// accident describes a mistake in a line that is hard to see, and that the library's messages do not name. It returns
// "" if the line has none.
func accident(line string) string {
	const noBreakSpace = "\u00a0"
	unindented := strings.TrimLeft(line, " ")
	switch {
	case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return "is not UTF-8, so save the file as that"
	case strings.HasPrefix(line, "<<<<<<< "):
		return "starts an unresolved merge conflict"
	case strings.HasPrefix(line, "```"):
		return "is a Markdown fence, so remove it"
	case strings.HasPrefix(unindented, "\t"):
		return "is indented with a tab, where YAML takes only spaces"
	case strings.HasPrefix(unindented, noBreakSpace),
		strings.HasPrefix(unindented, "-"+noBreakSpace),
		strings.Contains(line, ":"+noBreakSpace):
		return "has a no-break space, so type a plain one"
	}
	return ""
}
