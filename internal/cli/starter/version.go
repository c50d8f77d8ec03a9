package starter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// version holds the numbers of a version, such as 3 and 10 for "3.10". It is nil for an unknown version.
type version []int

// parseVersion returns the numbers between the dots of a text, and skips any other part.
func parseVersion(text string) version {
	var v version
	for part := range strings.SplitSeq(text, ".") {
		if number, err := strconv.Atoi(part); err == nil {
			v = append(v, number)
		}
	}
	return v
}

func (v version) String() string {
	parts := make([]string, len(v))
	for i, n := range v {
		parts[i] = strconv.Itoa(n)
	}
	return strings.Join(parts, ".")
}

// before reports whether v is older than the version with the other numbers.
func (v version) before(other ...int) bool { return slices.Compare(v, other) < 0 }

// constraint matches an operator, which may be empty, and a version in a range of npm or pip.
var constraint = regexp.MustCompile(`([<>=!~^]*)\s*v?(\d{1,4}(?:\.\d{1,4})*)`)

// oldestIn returns the oldest release line that a range of npm or pip allows, or "" if the range has no lower bound.
// A release line has as many numbers as floor, such as 22 for Node and 3.12 for Python.
//
// Current tools do not run on the lines before floor, so if a range allows both those lines and floor, the result is
// floor. Of alternatives that are joined by "||", only the last counts.
func oldestIn(versionRange string, floor version) string {
	lastAlternative := versionRange[strings.LastIndex(versionRange, "|")+1:]

	var oldest version
	allowsFloor := true
	for _, match := range constraint.FindAllStringSubmatch(lastAlternative, -1) {
		operator := match[1]
		bound := parseVersion(match[2])
		line := make(version, len(floor))
		copy(line, bound)

		switch {
		case operator == "!=":
			// An excluded version moves neither end of the range.
		case strings.HasPrefix(operator, "<"):
			includesFloor := floor.before(line...) || operator == "<=" && slices.Equal(floor, line)
			allowsFloor = allowsFloor && includesFloor
		case strings.HasPrefix(operator, ">") || len(bound) < len(floor):
			oldest = line
			if operator == ">" && len(bound) == len(floor) {
				oldest[len(oldest)-1]++
			}
		default:
			// An exact version, or one with "^" or "~", stays on its release line.
			oldest = line
			allowsFloor = false
		}
	}

	if oldest != nil && allowsFloor && oldest.before(floor...) {
		oldest = floor
	}
	return oldest.String()
}

// newest returns the highest version among the first groups of a pattern's matches, or nil if nothing matches.
func newest(pattern, text string) version {
	var highest version
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		if v := parseVersion(match[1]); highest.before(v...) {
			highest = v
		}
	}
	return highest
}
