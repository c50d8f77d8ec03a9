package pipeline

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// decoder reads typed values from nodes. After a mistake it records the
// problem and returns a zero value, so that the pass can go on.
type decoder struct {
	*collector
}

// field is one key of a mapping that decodes into a T.
type field[T any] struct {
	key    string
	decode func(d *decoder, value *node, into *T)
}

// shape is the keys that one kind of mapping takes.
type shape[T any] struct {
	// name completes "unknown key … in".
	name   string
	fields []field[T]
	// extensions allows keys that start with "x-", which are ignored.
	extensions bool
	// reserved keys belong to the format, but this version cannot run them.
	reserved []string
}

// synonyms maps the keys of other CI systems to Ingot's.
var synonyms = map[string]string{
	"script": "run", "command": "run", "commands": "steps", "variables": "env", "depends_on": "needs",
	"depends-on": "needs", "dependencies": "needs", "working-directory": "workdir", "container": "image",
	"timeout-minutes": "timeout", "default": "defaults",
}

func (s *shape[T]) decode(d *decoder, n *node, into *T) {
	for _, p := range d.pairs(n, s.name) {
		key := p.key.text
		i := slices.IndexFunc(s.fields, func(f field[T]) bool { return f.key == key })
		switch {
		case i >= 0:
			if p.value.kind != nullNode && p.value.kind != brokenNode {
				s.fields[i].decode(d, p.value, into)
			}
		case s.extensions && isExtension(key), d.full():
		case slices.Contains(s.reserved, key):
			d.fail(p.key.pos, fmt.Sprintf("%q in %s needs a newer ingot", key, s.name), "")
		default:
			d.fail(p.key.pos, fmt.Sprintf("unknown key %q in %s", key, s.name), s.suggest(key))
		}
	}
}

func (s *shape[T]) keys() []string {
	keys := make([]string, len(s.fields))
	for i, f := range s.fields {
		keys[i] = f.key
	}
	return keys
}

func (s *shape[T]) suggest(key string) string {
	keys := s.keys()
	if ours := synonyms[key]; slices.Contains(keys, ours) {
		return fmt.Sprintf("did you mean %q?", ours)
	}
	if strings.Contains(key, " ") && slices.Contains(keys, "run") {
		return "put quotes around a command that contains `: `"
	}
	return suggest(key, keys)
}

func (d *decoder) wrongType(n *node, what, want, fix string) {
	if n.kind != brokenNode {
		d.fail(n.pos, fmt.Sprintf("%s must be %s, not %s", what, want, n.describe()), fix)
	}
}

func (d *decoder) pairs(n *node, what string) []pair {
	if n.kind != mapNode {
		d.wrongType(n, what, "a mapping", "write it as `key: value` lines, with a space after each colon")
	}
	return n.pairs
}

// list accepts a single item wherever a list is expected.
func list(n *node) []*node {
	if n.kind == listNode {
		return n.items
	}
	return []*node{n}
}

// literal reads text in which `${{` has no meaning.
func (d *decoder) literal(n *node, what string) (string, bool) {
	switch {
	case n.kind != textNode:
		d.wrongType(n, what, "text", "")
		return "", false
	case strings.ContainsRune(n.text, 0):
		d.fail(n.pos, what+" contains a NUL character", "")
		return "", false
	}
	return n.text, true
}

// text reads a value that may be empty.
func (d *decoder) text(n *node, what string) (string, bool) {
	text, ok := d.literal(n, what)
	if strings.Contains(text, "${{") {
		d.fail(n.pos, "`${{ }}` in "+what+" needs a newer ingot", "")
		return "", false
	}
	return text, ok
}

// word reads text that must not be blank.
func (d *decoder) word(n *node, what string) (string, bool) {
	text, ok := d.text(n, what)
	if text = strings.TrimSpace(text); ok && text == "" {
		d.fail(n.pos, what+" is empty", "")
		return "", false
	}
	return text, ok
}

func (d *decoder) choice(n *node, what string, choices ...string) string {
	text, ok := d.word(n, what)
	if ok && !slices.Contains(choices, text) {
		d.fail(n.pos, fmt.Sprintf("%s cannot be %q", what, text), suggest(text, choices))
		return ""
	}
	return text
}

func parseBool(text string) (value, ok bool) {
	lower := strings.ToLower(text)
	return lower == "true", lower == "true" || lower == "false"
}

func (d *decoder) boolean(n *node, what string) bool {
	text, ok := d.word(n, what)
	value, isBool := parseBool(text)
	if ok && !isBool {
		d.fail(n.pos, fmt.Sprintf("%s must be true or false, not %q", what, text), "")
	}
	return value
}

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(.*)$`)

// parseDuration reads a positive Go duration, which may start with days.
func parseDuration(text string) (time.Duration, bool) {
	text = strings.ReplaceAll(text, " ", "")
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ := strconv.Atoi(m[1])
		text = strconv.Itoa(days*24) + "h" + m[2]
	}
	duration, err := time.ParseDuration(text)
	// Half the range leaves room to add a grace period.
	return duration, err == nil && duration > 0 && duration < math.MaxInt64/2
}

func (d *decoder) duration(n *node, what string) time.Duration {
	text, ok := d.word(n, what)
	duration, valid := parseDuration(text)
	if ok && !valid {
		d.fail(n.pos, fmt.Sprintf("%s must be a positive duration, not %q", what, text), "give a number and a unit, such as 90s, 10m, 1h30m or 2d")
		return 0
	}
	return duration
}
