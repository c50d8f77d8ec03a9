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
	branches = "refs/heads/"
	tags     = "refs/tags/"
)

var (
	objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	// The rules of git check-ref-format.
	refFlaw = regexp.MustCompile(`[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|/[/.]|\.lock(/|$)|[/.]$`)
)

// isRef takes a name that starts with "refs/".
func isRef(ref string) bool { return len(ref) <= 4096 && !refFlaw.MatchString(ref) }

func isBranchOrTag(ref string) bool {
	return strings.HasPrefix(ref, branches) || strings.HasPrefix(ref, tags)
}

func isLink(text string) bool {
	address, err := url.Parse(text)
	return err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != ""
}

// oneLine returns valid UTF-8 of at most limit characters, none of them a control character.
func oneLine(text string, limit int) string {
	line := make([]rune, 0, min(len(text), limit))
	for _, r := range text {
		if len(line) == limit {
			return string(line[:limit-1]) + "…"
		} else if unicode.IsControl(r) {
			r = ' '
		}
		line = append(line, r)
	}
	return string(line)
}

// narrow replaces the characters of four bytes, which GitHub refuses in a status.
func narrow(text string) string {
	return strings.Map(func(r rune) rune {
		if r > 0xffff {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// fitContext marks a context that it had to change with a digest, lest one job's status replace another's.
func fitContext(context string) string {
	const limit = 255
	if narrow(oneLine(context, limit)) == context {
		return context
	}
	digest := sha256.Sum256([]byte(context))
	mark := fmt.Sprintf(" %x", digest[:8])
	return narrow(oneLine(context, limit-len(mark))) + mark
}
