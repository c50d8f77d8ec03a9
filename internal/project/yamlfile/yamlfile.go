// Package yamlfile reads a YAML file of one document, and names what an editor or a paste has done to one that is invalid.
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

// Decode refuses fields that a struct lacks. Its errors start with the file's name, and wrap io.EOF if there is no document.
func Decode(name string, data []byte, into any) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	err := decoder.Decode(into)
	for err == nil {
		var next yaml.Node
		err = decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil && next.Content[0].ShortTag() != "!!null" {
			// It would silently not apply.
			return fmt.Errorf("%s:%d: a second YAML document starts here; remove the --- line", name, next.Line)
		}
	}
	if _, wellFormed := errors.AsType[*yaml.TypeError](err); !wellFormed && !errors.Is(err, io.EOF) {
		for i, line := range Lines(data) {
			if cause := accident(line); cause != "" {
				return fmt.Errorf("%s: %w; line %d %s", name, err, i+1, cause)
			}
		}
	}
	return fmt.Errorf("%s: %w", name, err)
}

// Lines returns a file's lines as YAML counts them.
func Lines(data []byte) []string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n").
		Replace(text), "\n")
}

// accident finds what is hard to see, and what the library's messages do not name.
func accident(line string) string {
	switch unindented := strings.TrimLeft(line, " "); {
	case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
		return "is not UTF-8, so save the file as that"
	case strings.HasPrefix(line, "<<<<<<< "):
		return "starts an unresolved merge conflict"
	case strings.HasPrefix(line, "```"):
		return "is a Markdown fence, so remove it"
	case strings.HasPrefix(unindented, "\t"):
		return "is indented with a tab, where YAML takes only spaces"
	case strings.HasPrefix(unindented, "\u00a0") ||
		strings.Contains(line, ":\u00a0") || strings.HasPrefix(unindented, "-\u00a0"):
		return "has a no-break space, so type a plain one"
	}
	return ""
}
