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

// Log gives a build's system Ingot's own commands. What a system lacks does nothing.
type Log struct {
	*Build
	Guard *Guard
}

// Folds reports whether a script can fold the system's log. Jenkins folds only its own steps.
func (s System) Folds() bool { return s != Jenkins }

// Fold starts a folded part of the log, and returns what ends it. Folds do not nest.
// One that is shown starts unfolded, where the system can do that.
func (l Log) Fold(title string, shown bool) (end func()) {
	title = defuse(strings.Join(strings.Fields(defuse(title)), " "))
	var start string
	stop := func() string { return "" }
	switch l.System {
	case GitHub:
		start = "::group::" + githubData.Replace(title)
		stop = func() string { return "::endgroup::" }
	case Azure:
		start = "##[group]" + title
		stop = func() string { return "##[endgroup]" }
	case GitLab:
		// A name must be unique in the log, which other runs may share.
		name := fmt.Sprintf("ingot_%d", time.Now().UnixNano())
		start = fmt.Sprintf("\x1b[0Ksection_start:%d:%s[collapsed=%t]\r\x1b[0K%s", time.Now().Unix(), name, !shown,
			title)
		stop = func() string { return fmt.Sprintf("\x1b[0Ksection_end:%d:%s\r\x1b[0K", time.Now().Unix(), name) }
	default:
		return func() {}
	}
	l.Guard.Command(start)
	return func() { l.Guard.Command(stop()) }
}

// Annotation is an error or a warning that a system shows beside the log.
type Annotation struct {
	Warning        bool
	Title, Message string
	// File starts at the top of the checkout. It may be empty, and Line and Column zero.
	File         string
	Line, Column int
}

var (
	githubData     = strings.NewReplacer("%", "%25", "\n", "%0A")
	githubProperty = strings.NewReplacer("%", "%25", "\n", "%0A", ":", "%3A", ",", "%2C")
	azureText      = strings.NewReplacer("%", "%AZP25", "\n", "%0A", ";", "%3B", "]", "%5D")
)

// Annotate reports an error or a warning.
func (l Log) Annotate(a Annotation) {
	level := "error"
	if a.Warning {
		level = "warning"
	}
	place := func(file, line, column string, escaper *strings.Replacer) (properties []string) {
		if a.File == "" {
			return nil
		}
		properties = []string{file + "=" + escaper.Replace(defuse(a.File)), fmt.Sprintf("%s=%d", line, max(a.Line, 1))}
		if a.Column > 0 {
			properties = append(properties, fmt.Sprintf("%s=%d", column, a.Column))
		}
		return properties
	}
	switch l.System {
	case GitHub:
		properties := append(place("file", "line", "col", githubProperty),
			"title="+githubProperty.Replace(defuse(cmp.Or(a.Title, "Ingot"))))
		l.Guard.Command(fmt.Sprintf("::%s %s::%s", level, strings.Join(properties, ","),
			githubData.Replace(defuse(a.Message))))
	case Azure:
		properties := append([]string{"type=" + level}, place("sourcepath", "linenumber", "columnnumber", azureText)...)
		if a.Title != "" {
			a.Message = a.Title + ": " + a.Message
		}
		l.Guard.Command(fmt.Sprintf("##vso[task.logissue %s]%s", strings.Join(properties, ";"),
			azureText.Replace(defuse(a.Message))))
	}
}

// Summarize adds Markdown to the page of the build.
func (l Log) Summarize(markdown string) (err error) {
	var file *os.File
	switch {
	case l.summary == "":
		return nil
	case l.System == GitHub:
		file, err = os.OpenFile(l.summary, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	default:
		// The file's name becomes the title.
		file, err = os.CreateTemp(l.summary, "Ingot-*.md")
		if err == nil {
			err = file.Chmod(0o644)
		}
	}
	if file == nil {
		return err
	}
	_, writeErr := io.WriteString(file, defuse(markdown))
	err = errors.Join(err, writeErr, file.Close())
	if err == nil && l.System == Azure {
		l.Guard.Command("##vso[task.uploadsummary]" + azureText.Replace(file.Name()))
	}
	return err
}
