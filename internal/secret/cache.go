package secret

import "strings"

// InCache returns the patterns that a cache mount must not keep. Unlike Sought,
// it has the short values too, as a match by chance costs only a colder cache.
func InCache(values []string) *Patterns {
	patterns := Sought(values)
	for _, value := range values {
		if trimmed := strings.TrimSpace(value); trimmed != "" && IsShort(value) {
			patterns.forms = append(patterns.forms, []byte(trimmed))
		}
	}
	return patterns
}
