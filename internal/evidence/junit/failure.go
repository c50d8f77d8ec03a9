package junit

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Failure is a test that failed or ended in an error.
type Failure struct {
	Test    string `json:"test"`
	Message string `json:"message,omitempty"`
}

func (r *reader) fail(test, message, detail string) {
	s := r.summary
	s.Tests++
	s.Failed++
	if len(s.Failures) < r.limit {
		s.Failures = append(s.Failures, Failure{Test: printable(test), Message: message})
		s.Details = append(s.Details, detail)
	}
}

// message reads a failure's element, if there is room for the failure.
func (r *reader) message() (message, detail string) {
	if len(r.summary.Failures) >= r.limit {
		return "", ""
	}
	stated := r.Attr("message")
	text := r.Text()
	// Go's converters give every failure this message.
	message = firstLine(stated)
	if message == "" || message == "Failed" {
		message = cmp.Or(firstLine(text), message)
	}
	return message, stated + "\n" + text
}

func testName(class, name string) string {
	if strings.HasPrefix(name, class) {
		return name
	}
	return class + " " + name
}

func firstLine(text string) string {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(printable(line))
		if line != "" && !strings.HasPrefix(line, "=== ") && !strings.HasPrefix(line, "--- ") {
			return strings.Clone(line)
		}
	}
	return ""
}

// printable removes what a terminal would act on.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, ansi.Strip(strings.ToValidUTF8(text, "\uFFFD")))
}
