package junit

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Failure is a test that failed or ended in an error.
type Failure struct {
	Test    string `json:"test"`
	Message string `json:"message,omitempty"`
}

// addFailure counts a failed test, and lists it if the summary has room.
func (r *reader) addFailure(test, message, detail string) {
	summary := r.summary
	summary.Tests++
	summary.Failed++
	if len(summary.Failures) < r.maxFailures {
		summary.Failures = append(summary.Failures, Failure{Test: printable(test), Message: message})
		summary.Details = append(summary.Details, detail)
	}
}

// readFailure reads a failure's element, and returns a message of one line and the whole text. It reads nothing if the
// summary has no room for another failure.
func (r *reader) readFailure() (message, detail string) {
	if len(r.summary.Failures) >= r.maxFailures {
		return "", ""
	}
	attribute := r.Attr("message")
	text := r.Text()
	message = firstLine(attribute)
	// The converters for Go's tests give every failure the message "Failed".
	if message == "" || message == "Failed" {
		if line := firstLine(text); line != "" {
			message = line
		}
	}
	return message, attribute + "\n" + text
}

// testName joins a test's class and name, unless the name already starts with the class.
func testName(class, name string) string {
	if strings.HasPrefix(name, class) {
		return name
	}
	return class + " " + name
}

// firstLine returns the first line of a text that is neither blank nor a progress line of `go test`.
func firstLine(text string) string {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(printable(line))
		if line != "" && !strings.HasPrefix(line, "=== ") && !strings.HasPrefix(line, "--- ") {
			return strings.Clone(line)
		}
	}
	return ""
}

// printable removes escape sequences from a text, and replaces control characters and invalid UTF-8.
func printable(text string) string {
	text = ansi.Strip(strings.ToValidUTF8(text, "\uFFFD"))
	return strings.Map(func(char rune) rune {
		if unicode.IsControl(char) {
			return ' '
		}
		return char
	}, text)
}
