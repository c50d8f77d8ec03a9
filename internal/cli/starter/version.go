package starter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// version holds the numbers between the dots.
type version []int

func parseVersion(text string) (v version) {
	for part := range strings.SplitSeq(text, ".") {
		if n, err := strconv.Atoi(part); err == nil {
			v = append(v, n)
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

func (v version) before(other ...int) bool { return slices.Compare(v, other) < 0 }

var bound = regexp.MustCompile(`([<>=!~^]*)\s*v?(\d{1,4}(?:\.\d{1,4})*)`)

// oldestIn returns the oldest release line that a range of npm or pip allows, with as many numbers as floor.
// Tools no longer run on lines before floor, so a range that reaches it starts there. Of alternatives, the last counts.
func oldestIn(versions string, floor version) string {
	var oldest version
	reachesFloor := true
	for _, match := range bound.FindAllStringSubmatch(versions[strings.LastIndex(versions, "|")+1:], -1) {
		operator := match[1]
		v := parseVersion(match[2])
		line := append(slices.Clone(v), 0)[:len(floor)]
		switch {
		case operator == "!=":
		case strings.HasPrefix(operator, "<"):
			reachesFloor = reachesFloor && (floor.before(line...) || operator == "<=" && slices.Equal(floor, line))
		case strings.HasPrefix(operator, ">") || len(v) < len(floor):
			oldest = line
			if operator == ">" && len(v) == len(floor) {
				oldest[len(oldest)-1]++
			}
		default:
			oldest = line
			reachesFloor = false
		}
	}
	if oldest != nil && reachesFloor && oldest.before(floor...) {
		oldest = floor
	}
	return oldest.String()
}

// newest returns the highest version among the first groups of all matches.
func newest(pattern, text string) (highest version) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		if v := parseVersion(match[1]); highest.before(v...) {
			highest = v
		}
	}
	return highest
}
