package junit

import (
	"maps"
	"strings"
)

// KeepReports drops from a set of paths what only lies beside the reports, as Surefire's text files do.
func KeepReports(paths map[string]bool) {
	isOther := func(path string, _ bool) bool { return !strings.HasSuffix(path, ".xml") }
	for path := range paths {
		if !isOther(path, true) {
			maps.DeleteFunc(paths, isOther)
			return
		}
	}
}
