package report

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"github.com/ingot-ci/ingot/job"
)

// This file puts values into words, whatever shows them.

// printable makes one line safe to show: what a job prints must not drive the
// terminal. Of a line that redraws itself, the last state is left.
func printable(line string) string {
	line = strings.TrimRight(line, "\r\n")
	line = ansi.Strip(strings.ToValidUTF8(line[strings.LastIndexByte(line, '\r')+1:], "\uFFFD"))
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}, line)
}

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

// lastLines returns up to count printable lines from the end of a log.
func lastLines(log []byte, count int) []string {
	log = bytes.TrimRight(log, "\r\n")
	if len(log) == 0 {
		return nil
	}
	lines := strings.Split(string(log), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return lines
}

func clipLong(line string) string {
	return ansi.Truncate(line, 500, "…")
}

var plainWord = regexp.MustCompile(`^[\w./:@+=,-]+$`)

// ShellWord quotes what a shell would change, such as the brackets of a matrix instance.
func ShellWord(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// Duration writes a duration with the precision that a person cares about.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// Size writes a number of bytes.
func Size(n int64) string {
	return humanize.Bytes(uint64(max(n, 0)))
}

// Count writes a number with its noun, which takes a plain "s" in the plural.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

// nameWidth is the width of a column of job names. A very long one sticks out.
func nameWidth(names []string) (width int) {
	const widest = 24
	for _, name := range names {
		width = max(width, min(widest, ansi.StringWidth(name)))
	}
	return width
}

// verdict describes how a job ended, in a few words.
func verdict(outcome job.Outcome) string {
	switch {
	case outcome.Status == job.Passed && outcome.Cached:
		return "cached"
	case outcome.Status == job.Passed || outcome.Status == job.Failed:
		text := fmt.Sprintf("%s in %s", outcome.Status, Duration(outcome.Duration))
		if host := outcome.Result.Host; host != "" && host != "local" {
			text += " on " + host
		}
		if outcome.Attempts > 1 {
			text += fmt.Sprintf(", on attempt %d", outcome.Attempts)
		}
		if outcome.Allowed {
			text += ", which is allowed"
		}
		return text
	case outcome.Status == job.Skipped && len(outcome.Why) > 0:
		return "skipped: " + outcome.Why[0]
	}
	return string(outcome.Status)
}

// Tally counts jobs by how they ended, as in "1 failed, 2 cached".
func Tally(outcomes []job.Outcome) string {
	const cached, allowed = "cached", "failed but allowed"
	counts := map[string]int{}
	for _, outcome := range outcomes {
		switch {
		case outcome.Cached && outcome.Status == job.Passed:
			counts[cached]++
		case outcome.Allowed:
			counts[allowed]++
		default:
			counts[string(outcome.Status)]++
		}
	}
	var parts []string
	for _, kind := range []string{
		string(job.Failed), string(job.Lost), allowed, string(job.Passed), cached, string(job.Canceled),
		string(job.Skipped),
	} {
		if counts[kind] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
		}
	}
	return strings.Join(parts, ", ")
}
