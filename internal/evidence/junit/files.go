package junit

import (
	"maps"
	"slices"
	"strings"
)

// KeepReports removes the paths that do not end in .xml from a set, if the set has any path that does. Tools such as
// Surefire write text files beside their reports.
func KeepReports(paths map[string]bool) {
	isXML := func(path string) bool { return strings.HasSuffix(path, ".xml") }
	if slices.ContainsFunc(slices.Collect(maps.Keys(paths)), isXML) {
		maps.DeleteFunc(paths, func(path string, _ bool) bool { return !isXML(path) })
	}
}
