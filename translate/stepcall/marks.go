package stepcall

import "strings"

// A mark ends BuildKit's description of a snapshot that is not a step's own,
// and that may hold a secret. BuildKit stores it, so it outlasts a killed daemon.
const (
	markPrefix = " ingot-mark:"
	// MarkOnce is on a snapshot that no later run is to use.
	MarkOnce = markPrefix + "once"
)

// GenerationMark is on the layers of a build that may be reused.
func GenerationMark(generation string) string {
	return markPrefix + strings.ToLower(generation)
}

// CutMark splits a description into what BuildKit wrote and its mark, which may be empty.
func CutMark(description string) (plain, mark string) {
	start := strings.LastIndex(description, markPrefix)
	if start < 0 {
		return description, ""
	}
	return description[:start], description[start:]
}

// MarkSessionKey returns the shared key of a session whose new snapshots all get the mark.
// The key travels in a header, which cannot start with a space.
func MarkSessionKey(mark string) string {
	return strings.TrimSpace(mark)
}

// SessionMark returns the mark that a session's shared key asks for, or "".
func SessionMark(key string) string {
	_, mark := CutMark(" " + key)
	return mark
}
