// Package glob matches paths against the lists of globs in a pipeline, such as inputs and artifacts.
package glob

import (
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/pipeline"
)

// specialChars are the characters that have a special meaning in a glob.
const specialChars = `*?[{\`

// Pattern is one clean, valid glob.
type Pattern struct {
	// Negated is true for a glob that starts with "!".
	Negated bool
	// text is the glob without its "!".
	text string
	// isLiteral is true if text has none of specialChars.
	isLiteral bool
}

// List is a list of globs. The last one that matches a path decides whether the path is selected.
type List []Pattern

// Compile turns globs that the pipeline package has checked into a List.
func Compile(globs []string) List {
	list := make(List, len(globs))
	for i, glob := range globs {
		text, negated := strings.CutPrefix(glob, "!")
		list[i] = Pattern{Negated: negated, text: text, isLiteral: !strings.ContainsAny(text, specialChars)}
	}
	return list
}

// Match reports whether the pattern names the path or a folder above it. A pattern also matches as plain text, so that
// a folder such as app/[id] needs no escapes.
func (p Pattern) Match(path string) bool {
	if p.text == "." || p.text == "**" || isWithin(path, p.text) {
		return true
	}
	if p.isLiteral {
		return false
	}

	for {
		if pipeline.MatchGlob(p.text, path) {
			return true
		}
		slash := strings.LastIndexByte(path, '/')
		if slash < 0 {
			return false
		}
		path = path[:slash]
	}
}

// Prefix returns a prefix that all paths which the pattern matches have in common.
func (p Pattern) Prefix() string {
	if p.text == "." {
		return ""
	}
	if p.isLiteral {
		return p.text
	}
	// The final slash is dropped because a/** also matches a itself.
	literalPart := p.text[:strings.IndexAny(p.text, specialChars)]
	return strings.TrimSuffix(literalPart, "/")
}

// mayMatchBelow reports whether the pattern may match a path below a folder that it does not match itself. It may
// return true in doubt, but false is certain.
func (p Pattern) mayMatchBelow(folder string) bool {
	if isWithin(p.text, folder) {
		return true
	}

	// Compare the pattern with the folder segment by segment.
	rest := p.text
	for name := range strings.SplitSeq(folder, "/") {
		segment, after, hasMore := strings.Cut(rest, "/")
		// A double star, group, class or escape may stand for a slash or hold one, so the segments prove nothing.
		if strings.Contains(segment, "**") || strings.ContainsAny(segment, `{[\`) {
			return true
		}
		if !hasMore || !pipeline.MatchGlob(segment, name) {
			return false
		}
		rest = after
	}
	return true
}

// Match reports whether the list selects the path.
func (l List) Match(path string) bool {
	pattern, found := l.lastMatch(path)
	return found && !pattern.Negated
}

// Excludes reports whether the last glob that matches the path starts with "!".
func (l List) Excludes(path string) bool {
	pattern, found := l.lastMatch(path)
	return found && pattern.Negated
}

func (l List) lastMatch(path string) (Pattern, bool) {
	for _, pattern := range slices.Backward(l) {
		if pattern.Match(path) {
			return pattern, true
		}
	}
	return Pattern{}, false
}

// Reaches reports whether the list may select anything below a folder. If it is false, a walk can skip the folder.
func (l List) Reaches(folder string) bool {
	for _, pattern := range slices.Backward(l) {
		if pattern.Match(folder) {
			return !pattern.Negated
		}
		if !pattern.Negated && pattern.mayMatchBelow(folder) {
			return true
		}
	}
	return false
}

// isWithin reports whether path is folder or lies below it.
func isWithin(path, folder string) bool {
	return strings.HasPrefix(path, folder) && (len(path) == len(folder) || path[len(folder)] == '/')
}
