// Package junit finds the failed tests in a JUnit XML report.
package junit

import (
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"strings"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDetail is how much of a failure's text is searched for its first line.
const maxDetail = 4096

// Failure is a test that failed or ended in an error.
type Failure struct {
	Test    string `json:"test"`
	Message string `json:"message,omitempty"`
}

// Summary is what one or more reports say.
type Summary struct {
	Tests  int
	Failed int
	// Failures holds the first of the failed tests.
	Failures []Failure
}

// Read adds a report to the summary, and keeps up to limit failures in all.
// It streams. After an error, the summary holds the tests up to there.
func (s *Summary) Read(r io.Reader, limit int) error {
	decoder := xml.NewDecoder(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return input, nil // Its byte order mark has turned it into UTF-8 already.
		}
		return charset.NewReaderLabel(label, input)
	}
	isReport := false
	for {
		token, err := decoder.Token()
		switch {
		case errors.Is(err, io.EOF) && isReport:
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("it holds no test suite")
		case err != nil:
			return err
		}
		start, isStart := token.(xml.StartElement)
		isReport = isReport || isStart && strings.HasPrefix(start.Name.Local, "test")
		if isStart && start.Name.Local == "testcase" {
			if err := s.readCase(decoder, start, limit); err != nil {
				return err
			}
		}
	}
}

func (s *Summary) readCase(decoder *xml.Decoder, start xml.StartElement, limit int) error {
	type problem struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
	var test struct {
		Name     string    `xml:"name,attr"`
		Class    string    `xml:"classname,attr"`
		Failures []problem `xml:"failure"`
		Errors   []problem `xml:"error"`
	}
	if err := decoder.DecodeElement(&test, &start); err != nil {
		return err
	}
	s.Tests++
	problems := append(test.Failures, test.Errors...) //nolint:gocritic // test is not used again.
	if len(problems) == 0 {
		return nil
	}
	if s.Failed++; len(s.Failures) < limit {
		name := test.Name
		if test.Class != "" && !strings.HasPrefix(name, test.Class) {
			name = test.Class + " " + name
		}
		message := firstLine(problems[0].Message)
		// Go's converters give every failure this message.
		if message == "" || message == "Failed" {
			message = cmp.Or(firstLine(problems[0].Text), message)
		}
		s.Failures = append(s.Failures, Failure{Test: name, Message: message})
	}
	return nil
}

func firstLine(text string) string {
	for line := range strings.Lines(text[:min(len(text), maxDetail)]) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "=== ") && !strings.HasPrefix(line, "--- ") {
			return strings.Clone(line)
		}
	}
	return ""
}
