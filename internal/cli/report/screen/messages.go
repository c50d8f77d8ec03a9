package screen

import (
	"fmt"
	"strings"

	"github.com/ingot-ci/ingot/job"
)

// Mark returns the symbol of a status.
func (s Screen) Mark(status job.Status) string {
	switch status {
	case job.Passed:
		return s.Paint(Green, "✓")
	case job.Failed:
		return s.Paint(Red, "✗")
	case job.Skipped:
		return s.Paint(Dim, "-")
	default:
		return s.WarningMark()
	}
}

// OutcomeMark returns the symbol of a job or step that has ended. An allowed failure gets the symbol of a warning.
func (s Screen) OutcomeMark(status job.Status, failureAllowed bool) string {
	if failureAllowed {
		return s.WarningMark()
	}
	return s.Mark(status)
}

// WarningMark returns the symbol of what is neither a pass nor a failure.
func (s Screen) WarningMark() string { return s.Paint(Yellow, "!") }

// Error prints an error and its fix, which may be empty. Only the first line of the message is wrapped.
func (s Screen) Error(message, fix string) {
	firstLine, otherLines, _ := strings.Cut(message, "\n")
	s.Hang(s.Paint(Red, "ingot:")+" ", firstLine)
	if otherLines != "" {
		s.Printf("%s\n", PrintableLines(otherLines))
	}
	s.Fix(fix)
}

// Fix prints the remedy for the message above it, unless the remedy is empty.
func (s Screen) Fix(fix string) {
	if fix != "" {
		s.HangStyled("  "+s.Paint(Cyan, "fix:")+" ", Printable(fix))
	}
}

// FormatNotice returns a notice as one line that starts with "note:" or "warning:".
func (s Screen) FormatNotice(notice job.Notice) string {
	label := s.Paint(Cyan, "note:")
	if notice.Warning {
		label = s.Paint(Yellow, "warning:")
	}
	return label + " " + Printable(notice.Message)
}

// Notice prints a note. While a run's progress is on the screen, notes go through that display instead.
func (s Screen) Notice(message string) {
	s.HangStyled("", s.FormatNotice(job.Notice{Message: message}))
}

// Edited prints the line between two runs of a watch. There is at least one path.
func (s Screen) Edited(paths []string) {
	s.Printf("\n%s %s\n", s.Paint(Cyan, "edited:"), s.Paint(Bold, FirstAndMore(paths)))
}

// Heading prints a title after an empty line.
func (s Screen) Heading(title string) { s.Printf("\n%s\n", s.Paint(Bold, title)) }

// Line prints a prefix as it is, and then formatted text that is made printable. It does not wrap.
func (s Screen) Line(prefix, format string, args ...any) {
	s.Printf("%s%s\n", prefix, Printable(fmt.Sprintf(format, args...)))
}

// Item prints a finding after a mark.
func (s Screen) Item(mark, format string, args ...any) { s.Line(mark+" ", format, args...) }

// Check prints a finding after the mark of a pass or a failure.
func (s Screen) Check(passed bool, format string, args ...any) {
	status := job.Failed
	if passed {
		status = job.Passed
	}
	s.Item(s.Mark(status), format, args...)
}
