package pipeline

import (
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// syntaxErrorKind names the errors of the YAML library that need a better line, or advice of their own.
type syntaxErrorKind int

const (
	otherSyntaxError syntaxErrorKind = iota
	// missingComma is something other than a comma or the closing bracket, after an item inside [ ] or { }.
	missingComma
	// missingValue is something that cannot start a value, where one must stand.
	missingValue
	// misindentedLine is a line that fits none of the blocks around it.
	misindentedLine
	// tabInIndentation is a tab before a line of a value that has several lines.
	tabInIndentation
	// invalidAnchorName is a * or & that no name follows, as in *.go.
	invalidAnchorName
	unknownAnchor
	// unexpectedColon is a ": " inside a value that has no quotes.
	unexpectedColon
)

// syntaxError is an error of the YAML library, taken apart.
type syntaxError struct {
	kind    syntaxErrorKind
	message string
	// line is as the library gives it, or 0. It is not always the line of the mistake.
	line int
	// anchor is the name in an error of the kind unknownAnchor.
	anchor string
}

var (
	syntaxErrorPattern   = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchorPattern = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// parseSyntaxError takes an error of the YAML library apart.
//
// The library's errors are only text, so this function alone matches that text.
// TestParseSyntaxErrorKnowsTheLibrarysMessages provokes each message from the library.
func parseSyntaxError(err error) syntaxError {
	parsed := syntaxError{message: err.Error()}
	if match := syntaxErrorPattern.FindStringSubmatch(parsed.message); match != nil {
		parsed.line, _ = strconv.Atoi(match[1])
		parsed.message = match[2]
	}
	if match := unknownAnchorPattern.FindStringSubmatch(parsed.message); match != nil {
		parsed.kind = unknownAnchor
		parsed.anchor = match[1]
		return parsed
	}

	contains := func(text string) bool { return strings.Contains(parsed.message, text) }
	switch {
	case contains("did not find expected ','"):
		parsed.kind = missingComma
	case contains("did not find expected node"):
		parsed.kind = missingValue
	case contains("did not find expected key"), contains("did not find expected '-'"):
		parsed.kind = misindentedLine
	case contains("tab character"):
		parsed.kind = tabInIndentation
	case contains("alphabetic or numeric"):
		parsed.kind = invalidAnchorName
	case contains("mapping values are not allowed"):
		parsed.kind = unexpectedColon
	}
	return parsed
}

// failSyntax reports an error of the YAML library at the line that has most likely caused it, with advice.
func (r *yamlReader) failSyntax(err error) {
	parsed := parseSyntaxError(err)
	line, message, fix := r.diagnose(parsed, r.locate(parsed))

	text := r.lines[line-1]
	indentation := len(text) - len(strings.TrimLeft(text, " "))
	r.fail(Position{File: r.file, Line: line, Column: 1 + indentation}, "invalid YAML: "+message, fix)
}

// locate returns the line at which the library has failed. The result is always a line of the file.
func (r *yamlReader) locate(failure syntaxError) int {
	line := failure.line
	switch failure.kind {
	case missingComma, missingValue:
		// These come from the library's parser, which counts lines from 0. Its scanner counts from 1.
		line++
	case misindentedLine:
		// The library names the start of the block around the line. So search for the shortest start of the file that
		// gives the same error.
		line = sort.Search(len(r.lines), func(count int) bool {
			err := yaml.Unmarshal([]byte(strings.Join(r.lines[:count], "\n")), &yaml.Node{})
			return err != nil && parseSyntaxError(err) == failure
		})
	}
	return min(max(line, 1), len(r.lines))
}

// diagnose looks for a common cause of a failure near the given line. It returns the line, the message and the fix to
// report.
func (r *yamlReader) diagnose(failure syntaxError, near int) (line int, message, fix string) {
	if failure.kind == unknownAnchor {
		hasAlias := func(text string) bool { return strings.Contains(text, "*"+failure.anchor) }
		fix = fmt.Sprintf("define &%s above this line, or put quotes around a value that starts with *", failure.anchor)
		return max(1, r.findLine(1, hasAlias)), failure.message, fix
	}

	line = r.findLine(near, isIndentedWithTab)
	if line != 0 && (line <= near+1 || failure.kind == tabInIndentation) {
		return line, "this line is indented with a tab", "YAML indents with spaces only"
	}

	// The next two come from pasting a pipeline out of a web page.
	line = r.findLine(max(near-1, 1), hasNoBreakSpace)
	if line != 0 && line <= near+1 {
		return line, "this line has a no-break space", "type a plain space in its place"
	}
	text := r.lines[near-1]
	if strings.HasPrefix(text, "```") {
		return near, "this line is a Markdown fence", "remove it, and the one that closes it"
	}

	return near, failure.message, syntaxFix(failure.kind, text)
}

// syntaxFix returns the advice for a kind of error in a line.
func syntaxFix(kind syntaxErrorKind, line string) string {
	hasInnerBrackets := hasExpression(line) || strings.Count(line, "[") > 1
	switch {
	case kind == invalidAnchorName:
		return `put quotes around a value that starts with * or &, as in "*.go"`
	case kind == missingComma && hasInnerBrackets:
		return `inside [ ] or { }, put quotes around a value with brackets or braces, ` +
			`as in "build[amd64]" or "${{ git.sha }}"`
	case kind == unexpectedColon:
		return "put quotes around a value that contains `: `, or check the indentation"
	default:
		return "check the indentation and the quotes, here and in the lines that follow"
	}
}

func isIndentedWithTab(line string) bool {
	return strings.HasPrefix(strings.TrimLeft(line, " "), "\t")
}

// hasNoBreakSpace reports whether a line has a no-break space after a colon or in its indentation.
func hasNoBreakSpace(line string) bool {
	const noBreakSpace = "\u00a0"
	return strings.Contains(line, ":"+noBreakSpace) || strings.HasPrefix(strings.TrimLeft(line, " -"), noBreakSpace)
}

// findLine returns the number of the first line from start on that matches, or 0.
func (r *yamlReader) findLine(start int, matches func(string) bool) int {
	for line := start; line <= len(r.lines); line++ {
		if matches(r.lines[line-1]) {
			return line
		}
	}
	return 0
}
