package pipeline

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxAlternatives bounds the patterns that one glob multiplies out to.
const maxAlternatives = 1024

// MatchGlob reports whether a glob of a Plan, without its "!", matches all of a name.
// A ** crosses folders wherever it stands, so that **.js is every such file.
func MatchGlob(glob, name string) bool {
	return anyPattern(glob, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) })
}

// anyPattern calls accept with each doublestar pattern that a glob stands for, until it returns true.
// That library lets ** cross folders only as a whole name, and reads any other as a single star.
func anyPattern(glob string, accept func(pattern string) bool) bool {
	start, end := findInnerStars(glob)
	if start < 0 {
		return accept(glob)
	}
	// What stands beside the stars is known only once the groups are gone.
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

// findInnerStars returns the first run of several stars that is not a whole name of **. Without one, start is -1.
func findInnerStars(glob string) (start, end int) {
	for start = 0; start < len(glob); start = end {
		end = tokenEnd(glob, start)
		if !strings.HasPrefix(glob[start:], "**") {
			continue
		}
		opensName := start == 0 || glob[start-1] == '/'
		closesName := end == len(glob) || glob[end] == '/'
		if end-start > len("**") || !opensName || !closesName {
			return start, end
		}
	}
	return -1, -1
}

// expandFirstGroup returns the glob with each choice of its first {a,b} group, or nil if it has none.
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
			for n, choice := range choices {
				choices[n] = glob[:open] + choice + glob[i+1:]
			}
			return choices
		}
	}
	return nil
}

// tokenEnd returns the end of the escape, [class], run of stars or other byte that is at start.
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

// hasTooManyAlternatives estimates from above how many patterns a glob stands for.
func hasTooManyAlternatives(glob string) bool {
	var factors []int
	start, _ := findInnerStars(glob)
	if start >= 0 {
		// Once the groups are expanded, any two stars may stand together inside a name.
		factors = slices.Repeat([]int{2}, strings.Count(glob, "*")/2)
	}
	for _, group := range strings.Split(glob, "{")[1:] {
		choices := strings.Count(group, ",") + 1
		if start >= 0 {
			// Even a group of one choice then costs a copy of the glob.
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
