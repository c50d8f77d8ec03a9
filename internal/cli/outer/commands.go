package outer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// Log writes Ingot's own commands to the log of a build. A method does nothing if the system has no such command.
type Log struct {
	*Build
	Guard *Guard
}

// These replacers escape the characters that would end a part of a command.
var (
	githubData     = strings.NewReplacer("%", "%25", "\n", "%0A")
	githubProperty = strings.NewReplacer("%", "%25", "\n", "%0A", ":", "%3A", ",", "%2C")
	azureText      = strings.NewReplacer("%", "%AZP25", "\n", "%0A", ";", "%3B", "]", "%5D")
)

// Folds reports whether a script can fold the system's log. Jenkins folds only its own steps.
func (s System) Folds() bool { return s != Jenkins }

// Fold starts a folded part of the log, and returns the function that ends it. Folds do not nest. If expanded is
// true, the fold starts open, where the system can do that.
func (l Log) Fold(title string, expanded bool) (end func()) {
	// Joining the title into one line can put a marker together, so the title is guarded a second time.
	title = guardText(title)
	title = guardText(strings.Join(strings.Fields(title), " "))

	switch l.System {
	case GitHub:
		l.Guard.Command("::group::" + githubData.Replace(title))
		return func() { l.Guard.Command("::endgroup::") }
	case Azure:
		l.Guard.Command("##[group]" + title)
		return func() { l.Guard.Command("##[endgroup]") }
	case GitLab:
		return l.gitlabSection(title, expanded)
	}
	return func() {}
}

func (l Log) gitlabSection(title string, expanded bool) (end func()) {
	const (
		startFormat = "\x1b[0Ksection_start:%d:%s[collapsed=%t]\r\x1b[0K%s"
		endFormat   = "\x1b[0Ksection_end:%d:%s\r\x1b[0K"
	)
	// A section's name must be unique in the log, which other runs may share.
	name := fmt.Sprintf("ingot_%d", time.Now().UnixNano())
	l.Guard.Command(fmt.Sprintf(startFormat, time.Now().Unix(), name, !expanded, title))
	return func() { l.Guard.Command(fmt.Sprintf(endFormat, time.Now().Unix(), name)) }
}

// Annotation is an error or a warning that a system shows beside the log.
type Annotation struct {
	Warning        bool
	Title, Message string
	// File is relative to the top of the checkout. It may be empty, and Line and Column may be zero.
	File         string
	Line, Column int
}

// Annotate reports an error or a warning.
func (l Log) Annotate(annotation Annotation) {
	switch l.System {
	case GitHub:
		l.Guard.Command(annotation.githubCommand())
	case Azure:
		l.Guard.Command(annotation.azureCommand())
	}
}

func (a Annotation) githubCommand() string {
	title := githubProperty.Replace(guardText(cmp.Or(a.Title, "Ingot")))
	properties := a.positionProperties("file", "line", "col", githubProperty)
	properties = append(properties, "title="+title)

	message := githubData.Replace(guardText(a.Message))
	return fmt.Sprintf("::%s %s::%s", a.level(), strings.Join(properties, ","), message)
}

func (a Annotation) azureCommand() string {
	properties := []string{"type=" + a.level()}
	properties = append(properties, a.positionProperties("sourcepath", "linenumber", "columnnumber", azureText)...)

	message := a.Message
	if a.Title != "" {
		message = a.Title + ": " + message
	}
	message = azureText.Replace(guardText(message))
	return fmt.Sprintf("##vso[task.logissue %s]%s", strings.Join(properties, ";"), message)
}

func (a Annotation) level() string {
	if a.Warning {
		return "warning"
	}
	return "error"
}

// positionProperties returns the annotation's file, line and column in the form KEY=VALUE, with a system's keys.
func (a Annotation) positionProperties(fileKey, lineKey, columnKey string, escaper *strings.Replacer) []string {
	if a.File == "" {
		return nil
	}
	properties := []string{
		fileKey + "=" + escaper.Replace(guardText(a.File)),
		fmt.Sprintf("%s=%d", lineKey, max(a.Line, 1)),
	}
	if a.Column > 0 {
		properties = append(properties, fmt.Sprintf("%s=%d", columnKey, a.Column))
	}
	return properties
}

// Summarize adds Markdown to the page of the build.
func (l Log) Summarize(markdown string) error {
	if l.summaryPath == "" {
		return nil
	}
	if l.System == GitHub {
		return l.appendGitHubSummary(markdown)
	}
	return l.uploadAzureSummary(markdown)
}

func (l Log) appendGitHubSummary(markdown string) error {
	file, err := os.OpenFile(l.summaryPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return writeAndClose(file, markdown)
}

func (l Log) uploadAzureSummary(markdown string) error {
	// Azure makes the file's name the title of the summary.
	file, err := os.CreateTemp(l.summaryPath, "Ingot-*.md")
	if err != nil {
		return err
	}
	if err := file.Chmod(0o644); err != nil {
		return errors.Join(err, file.Close())
	}
	if err := writeAndClose(file, markdown); err != nil {
		return err
	}
	l.Guard.Command("##vso[task.uploadsummary]" + azureText.Replace(file.Name()))
	return nil
}

// writeAndClose writes guarded text to a file, and closes the file even after an error.
func writeAndClose(file *os.File, text string) error {
	_, err := io.WriteString(file, guardText(text))
	return errors.Join(err, file.Close())
}
