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
// problem and returns a zero value, so that the pass can go on. It does the
// same, silently, for a value that is not known yet.
type decoder struct {
	*collector
	*program
	frame
}

// field is one key of a mapping that decodes into a T. The JSON Schema is
// made from the same fields.
type field[T any] struct {
	key   string
	takes *schema
	doc   string
	// decode is nil for a key that is read before its mapping is decoded.
	decode func(d *decoder, value *node, into *T)
}

// shape is the keys that one kind of mapping takes.
type shape[T any] struct {
	// name completes "unknown key … in".
	name   string
	fields []field[T]
	// extensions allows keys that start with "x-", which are ignored.
	extensions bool
}

// synonyms maps the keys of other CI systems to Ingot's.
var synonyms = map[string]string{
	"script":            "run",
	"command":           "run",
	"commands":          "steps",
	"variables":         "env",
	"depends_on":        "needs",
	"depends-on":        "needs",
	"dependencies":      "needs",
	"working-directory": "workdir",
	"container":         "image",
	"timeout-minutes":   "timeout",
	"before_script":     "before",
	"after_script":      "after",
	"extends":           "uses",
	"retry":             "retries",
	"continue-on-error": "allow-failure",
	"strategy":          "matrix",
	"tags":              "runs-on",
	"resource_group":    "concurrency",
	"default":           "defaults",
}

func (s *shape[T]) decode(d *decoder, n *node, into *T) {
	for _, p := range d.pairs(n, s.name) {
		key := p.key.text
		i := slices.IndexFunc(s.fields, func(f field[T]) bool { return f.key == key })
		switch {
		case i >= 0:
			if s.fields[i].decode != nil && p.value.kind != nullNode && p.value.kind != brokenNode {
				s.fields[i].decode(d, p.value, into)
			}
		case s.extensions && isExtension(key), d.full():
		default:
			d.failShape(p.key.pos, fmt.Sprintf("unknown key %q in %s", key, s.name), s.suggest(key))
		}
	}
}

func (s *shape[T]) takes(key string) bool {
	return s.extensions && isExtension(key) ||
		slices.ContainsFunc(s.fields, func(f field[T]) bool { return f.key == key })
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
	message := fmt.Sprintf("%s must be %s, not %s", what, want, n.describe())
	switch {
	case n.nested:
		// The schema has to allow it, as an editor cannot tell it from an alias of a list.
		d.fail(n.pos, message, fix)
	case n.kind != brokenNode:
		d.failShape(n.pos, message, fix)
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

// text reads a value that may be empty, and fills in its expressions.
func (d *decoder) text(n *node, what string) (string, bool) {
	text, ok := d.literal(n, what)
	if strings.Contains(text, opener) {
		return d.interpolate(n)
	}
	return text, ok
}

// word reads text that must not be blank.
func (d *decoder) word(n *node, what string) (string, bool) {
	text, ok := d.text(n, what)
	text = strings.TrimSpace(text)
	if ok && text == "" {
		d.fail(n.pos, what+" is empty", "")
		return "", false
	}
	return text, ok
}

func (d *decoder) choice(n *node, what string, choices ...string) string {
	text, ok := d.word(n, what)
	if ok && !slices.Contains(choices, text) {
		d.failShape(n.pos, fmt.Sprintf("%s cannot be %q", what, text), suggest(text, choices))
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
		d.failShape(n.pos, fmt.Sprintf("%s must be true or false, not %q", what, text), "")
	}
	return value
}

// flag returns where a boolean was set to true, or nil.
func (d *decoder) flag(n *node, what string) *Position {
	if d.boolean(n, what) {
		return &n.pos
	}
	return nil
}

func (d *decoder) when(n *node) When {
	return When(strings.TrimPrefix(d.choice(n, "when", whenChoices...), "passed"))
}

var whenChoices = []string{"passed", "failed", "always"}

func (d *decoder) retries(n *node) int {
	const most = 10
	text, ok := d.word(n, "retries")
	count, err := strconv.Atoi(text)
	if ok && (err != nil || count < 0 || count > most) {
		d.fail(n.pos, fmt.Sprintf("retries must be a number from 0 to %d, not %q", most, text), "")
		return 0
	}
	return count
}

// words reads a list of text, and leaves out what is wrong or not known yet.
func (d *decoder) words(n *node, what string) []Text {
	var words []Text
	for _, item := range list(n) {
		if word, ok := d.word(item, what); ok {
			words = append(words, Text{word, item.pos})
		}
	}
	return words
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
		d.fail(n.pos, fmt.Sprintf("%s must be a positive duration, not %q", what, text),
			"give a number and a unit, such as 90s, 10m, 1h30m or 2d")
		return 0
	}
	return duration
}
