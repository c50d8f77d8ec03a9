package server

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ingot-ci/ingot/internal/fault"
)

func checkName(what, name string) error {
	if name == "" || len(name) > 200 || name[0] == '.' ||
		strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return invalid("%s needs a name of up to 200 printable bytes that starts with no dot, and not %.200q", what,
			name)
	}
	return nil
}

// checkText refuses what PostgreSQL would.
func checkText(what, text string) error {
	if len(text) > 2000 || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fault.Mistake(fmt.Errorf("%s is not text of up to 2,000 bytes: %.100q", what, text), "")
	}
	return nil
}

// printable makes an agent's words fit for a line of someone's terminal.
func printable(text string) string {
	return fmt.Sprintf("%.300s",
		strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }), " "))
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") }
