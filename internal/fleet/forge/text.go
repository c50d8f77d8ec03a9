package forge

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"

	maxRefLength = 4096
	// maxQuotedRef is how many characters of an invalid ref an error shows.
	maxQuotedRef = 100
)

var (
	// objectID matches the whole ID of a git object, in SHA-1 or SHA-256.
	objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	// forbiddenInRef matches what `git check-ref-format` forbids in a ref.
	forbiddenInRef = regexp.MustCompile(`[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|/[/.]|\.lock(/|$)|[/.]$`)
)

// isValidRef reports whether git allows a ref. The ref must start with "refs/".
func isValidRef(ref string) bool { return len(ref) <= maxRefLength && !forbiddenInRef.MatchString(ref) }

func isBranchOrTag(ref string) bool {
	return strings.HasPrefix(ref, branchPrefix) || strings.HasPrefix(ref, tagPrefix)
}

// shortName returns the name of a branch or a tag without its prefix, and any other ref unchanged.
func shortName(ref string) string {
	if name, isBranch := strings.CutPrefix(ref, branchPrefix); isBranch {
		return name
	}
	return strings.TrimPrefix(ref, tagPrefix)
}

// isHTTPURL reports whether a text is an HTTP or HTTPS address with a host.
func isHTTPURL(text string) bool {
	address, err := url.Parse(text)
	return err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != ""
}

// oneLine shortens a text to limit characters of valid UTF-8, and replaces its control characters with spaces.
func oneLine(text string, limit int) string {
	line := make([]rune, 0, min(len(text), limit))
	for _, char := range text {
		if len(line) == limit {
			return string(line[:limit-1]) + "…"
		}
		if unicode.IsControl(char) {
			char = ' '
		}
		line = append(line, char)
	}
	return string(line)
}

// withoutFourByteRunes replaces the characters that take four bytes in UTF-8, which GitHub refuses in a commit status.
func withoutFourByteRunes(text string) string {
	const lastOfThreeBytes = 0xffff
	return strings.Map(func(char rune) rune {
		if char > lastOfThreeBytes {
			return unicode.ReplacementChar
		}
		return char
	}, text)
}

// fitContext returns the context of a commit status in a form that all forges accept. A context that has to be changed
// gets a digest of the original as a suffix, so that one job's status cannot replace another's.
func fitContext(context string) string {
	const limit = 255
	if withoutFourByteRunes(oneLine(context, limit)) == context {
		return context
	}
	digest := sha256.Sum256([]byte(context))
	suffix := fmt.Sprintf(" %x", digest[:8])
	return withoutFourByteRunes(oneLine(context, limit-len(suffix))) + suffix
}
