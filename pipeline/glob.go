package pipeline

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxAlternatives bounds the patterns that one glob multiplies out to.
const maxAlternatives = 1024

// MatchGlob reports whether a glob of a Plan, without its "!", matches the whole of a path or name. A ** crosses
// folders wherever it stands, so **.js matches every file that ends in .js.
func MatchGlob(glob, name string) bool {
	return anyPattern(glob, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) })
}

// anyPattern calls accept with each doublestar pattern that a glob stands for, and reports whether a call returned
// true. It stops at the first such call. The doublestar library lets ** cross folders only if it is a whole segment
// of the path, so any other ** is rewritten into two patterns.
func anyPattern(glob string, accept func(pattern string) bool) bool {
	start, end := findInnerStars(glob)
	if start < 0 {
		return accept(glob)
	}
	// Groups are expanded first, since they decide what stands beside the stars.
	choices := expandFirstGroup(glob)
	if choices == nil {
		before := glob[:start]
		after := glob[end:]
		choices = []string{before + "*" + after, before + "*/**/*" + after}
	}
	for _, choice := range choices {
		if anyPattern(choice, accept) {
			return true
		}
	}
	return false
}

// findInnerStars returns the bounds of the first run of two or more stars that is not a whole segment of exactly
// **. If there is none, start is -1.
func findInnerStars(glob string) (start, end int) {
	for start = 0; start < len(glob); start = end {
		end = tokenEnd(glob, start)
		if !strings.HasPrefix(glob[start:], "**") {
			continue
		}
		startsSegment := start == 0 || glob[start-1] == '/'
		endsSegment := end == len(glob) || glob[end] == '/'
		if end-start > len("**") || !startsSegment || !endsSegment {
			return start, end
		}
	}
	return -1, -1
}

// expandFirstGroup returns one glob for each choice of the first {a,b} group, or nil if the glob has no group.
func expandFirstGroup(glob string) []string {
	var choices []string
	depth := 0
	open := 0
	choiceStart := 0
	for i := 0; i < len(glob); i = tokenEnd(glob, i) {
		switch {
		case glob[i] == '{':
			if depth == 0 {
				open = i
				choiceStart = i + 1
			}
			depth++
		case glob[i] == '}' && depth > 1:
			depth--
		case glob[i] == ',' && depth == 1:
			choices = append(choices, glob[choiceStart:i])
			choiceStart = i + 1
		case glob[i] == '}' && depth == 1:
			choices = append(choices, glob[choiceStart:i])
			for j, choice := range choices {
				choices[j] = glob[:open] + choice + glob[i+1:]
			}
			return choices
		}
	}
	return nil
}

// tokenEnd returns the end of the token at start, which is an escape, a [class], a run of stars or any other byte.
func tokenEnd(glob string, start int) int {
	end := start + 1
	switch glob[start] {
	case '\\':
		end++
	case '*':
		end = len(glob) - len(strings.TrimLeft(glob[start:], "*"))
	case '[':
		for end < len(glob) && glob[end] != ']' {
			if glob[end] == '\\' {
				end++
			}
			end++
		}
		end++
	}
	return min(end, len(glob))
}

// hasTooManyAlternatives reports whether a glob may stand for more than maxAlternatives patterns. It overestimates
// their number, so that it need not expand the glob.
func hasTooManyAlternatives(glob string) bool {
	var factors []int
	start, _ := findInnerStars(glob)
	hasInnerStars := start >= 0
	if hasInnerStars {
		// Once the groups are expanded, any two stars may stand together inside a name.
		factors = slices.Repeat([]int{2}, strings.Count(glob, "*")/2)
	}
	for _, group := range strings.Split(glob, "{")[1:] {
		choices := strings.Count(group, ",") + 1
		if hasInnerStars {
			// Even a group with one choice then costs a copy of the glob.
			choices = max(choices, 2)
		}
		factors = append(factors, choices)
	}

	total := 1
	for _, factor := range factors {
		total *= factor
		if total > maxAlternatives {
			return true
		}
	}
	return false
}
