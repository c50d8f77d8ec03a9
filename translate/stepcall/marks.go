package stepcall

import "strings"

// A mark is a suffix of BuildKit's description of a snapshot. It labels a snapshot that may hold a secret although no
// step has left it: a copy of the workspace, or a layer of an image build. BuildKit stores descriptions, so a mark
// outlasts a daemon that is killed.
const (
	markPrefix = " ingot-mark:"
	// MarkUnrepeatable is the mark of a snapshot that no later run may use.
	MarkUnrepeatable = markPrefix + "once"
)

// GenerationMark returns the mark for the layers of a build that later builds of the same generation may reuse.
func GenerationMark(generation string) string {
	return markPrefix + strings.ToLower(generation)
}

// CutMark splits a snapshot's description into what BuildKit wrote and the mark, which may be empty.
func CutMark(description string) (plain, mark string) {
	start := strings.LastIndex(description, markPrefix)
	if start < 0 {
		return description, ""
	}
	return description[:start], description[start:]
}

// MarkSessionKey returns the shared key with which a BuildKit session asks the daemon to mark all its new snapshots.
func MarkSessionKey(mark string) string {
	// The key travels in a header, whose value cannot start with a space.
	return strings.TrimSpace(mark)
}

// SessionMark is the inverse of MarkSessionKey. It returns "" for a key that asks for no mark.
func SessionMark(key string) string {
	_, mark := CutMark(" " + key)
	return mark
}
