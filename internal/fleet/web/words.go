package web

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fleet/api"
)

func duration(d time.Duration) string {
	switch s := int64(d.Seconds()); {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(0, d.Milliseconds()))
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Truncate(100*time.Millisecond).Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", s)
	case d < time.Hour:
		return fmt.Sprintf("%dm %02ds", s/60, s%60)
	default:
		return fmt.Sprintf("%sh %02dm", humanize.Comma(s/3600), s/60%60)
	}
}

// took counts until now for what has not ended, and is empty for what took no time.
func took(from, to time.Time) string {
	if from.IsZero() || from.Equal(to) {
		return ""
	}
	return duration(cmp.Or(to, time.Now()).Sub(from))
}

func ago(t time.Time) string {
	if time.Since(t) < time.Minute {
		return "just now"
	}
	return strings.NewReplacer("minutes", "min", "minute", "min").Replace(humanize.Time(t))
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") }

func size(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

func count(n int, noun string) string { return english.Plural(n, noun, "") }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// sentence makes one of an error's message.
func sentence(message string) string {
	first, width := utf8.DecodeRuneInString(message)
	if width == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(message[width:], ".") + "."
}

// short abbreviates a commit or a digest.
func short(hash string) string {
	if _, hex, isDigest := strings.Cut(hash, ":"); isDigest {
		return fmt.Sprintf("%.12s", hex)
	}
	return fmt.Sprintf("%.7s", hash)
}

// external returns an address that is fit for a link, or "".
func external(address string) string {
	if parsed, err := url.Parse(address); err != nil ||
		parsed.Host == "" || parsed.User != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return ""
	}
	return address
}

var bareWord = regexp.MustCompile(`^[\w./][\w./-]*$`)

// quote keeps a name one word in a command that is shown to be copied.
func quote(word string) string {
	if bareWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func title(c api.Commit) string {
	if c.Verified {
		return cmp.Or(c.Title, "Commit "+short(c.SHA))
	}
	return cmp.Or(c.Title, "Working tree")
}

// refOf is what a commit's runs can be filtered by.
func refOf(c api.Commit) string {
	if c.Number != 0 {
		return fmt.Sprint("#", c.Number)
	}
	return cmp.Or(c.Tag, c.Branch)
}

// cause says what has started a run.
func cause(run api.Run) string {
	return strings.ReplaceAll(cmp.Or(run.Purpose, run.Event, "run"), "_", " ")
}

// weaknesses names what outside a job's key could have shaped its result.
func weaknesses(w evidence.Weaknesses) (names []string) {
	for name, has := range map[string]bool{
		"network": w.Network, "the host's loopback": w.HostLoopback, "privileged": w.Privileged, "ssh": w.SSH,
		"cache mounts": len(w.CacheMounts) > 0, "reused steps": len(w.ReusedSteps) > 0, "devices": len(w.Devices) > 0,
	} {
		if has {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
