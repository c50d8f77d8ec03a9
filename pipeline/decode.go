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

// decoder reads typed values from nodes, for the length of one pass.
//
// After a mistake, a decode method records the problem and returns a zero value, so that the pass can go on and find
// the other mistakes. For a value that only a later pass knows, the method returns a zero value without a problem.
// A boolean result is false in both cases. A parameter called what names the value in messages.
type decoder struct {
	*collector
	*definition
	exprContext
}

// newDecoder starts a pass.
func newDecoder(shared *definition) *decoder {
	shared.weight = 0
	shared.evaluator.totalCost = 0
	return &decoder{collector: &collector{}, definition: shared}
}

// failType reports that a node is of the wrong kind.
func (d *decoder) failType(value *node, what, want, fix string) {
	message := fmt.Sprintf("%s must be %s, not %s", what, want, value.describe())
	switch {
	case value.nested:
		// The JSON Schema has to allow a list inside a list, as an editor cannot distinguish it from an alias of a
		// list.
		d.fail(value.pos, message, fix)
	case value.kind != brokenNode:
		d.failSchema(value.pos, message, fix)
	}
}

// decodePairs returns the keys and values of a node that must be a mapping.
func (d *decoder) decodePairs(value *node, what string) []keyValue {
	if value.kind != mapNode {
		d.failType(value, what, "a mapping", "write it as `key: value` lines, with a space after each colon")
	}
	return value.pairs
}

// decodeLiteral reads text in which `${{` has no meaning.
func (d *decoder) decodeLiteral(value *node, what string) (string, bool) {
	if value.kind != textNode {
		d.failType(value, what, "text", "")
		return "", false
	}
	if strings.ContainsRune(value.text, 0) {
		d.fail(value.pos, what+" contains a NUL character", "")
		return "", false
	}
	return value.text, true
}

// decodeText reads text that may be empty, and fills in its expressions.
func (d *decoder) decodeText(value *node, what string) (string, bool) {
	text, ok := d.decodeLiteral(value, what)
	if hasExpression(text) {
		return d.interpolate(value)
	}
	return text, ok
}

// decodeNonBlank is like decodeText, but trims the space around the text, and refuses empty text.
func (d *decoder) decodeNonBlank(value *node, what string) (string, bool) {
	text, ok := d.decodeText(value, what)
	text = strings.TrimSpace(text)
	if ok && text == "" {
		d.fail(value.pos, what+" is empty", "")
		return "", false
	}
	return text, ok
}

// decodeNonBlankList reads a list with decodeNonBlank. It leaves out the items that are wrong or not known yet.
func (d *decoder) decodeNonBlankList(value *node, what string) []Text {
	var texts []Text
	for _, item := range value.asList() {
		if text, ok := d.decodeNonBlank(item, what); ok {
			texts = append(texts, Text{Value: text, Pos: item.pos})
		}
	}
	return texts
}

// decodeChoice reads text that must be one of the choices.
func (d *decoder) decodeChoice(value *node, what string, choices ...string) string {
	text, ok := d.decodeNonBlank(value, what)
	if ok && !slices.Contains(choices, text) {
		d.failSchema(value.pos, fmt.Sprintf("%s cannot be %q", what, text), suggest(text, choices))
		return ""
	}
	return text
}

// namePattern is strict because a job's name becomes a folder under -o, and an argument on the command line.
var namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:-]*$`)

// decodeName reads a key that names a job, a template, a parameter or a cache. It returns even an invalid name.
func (d *decoder) decodeName(key *node, what string) string {
	const maxLength = 100
	if !namePattern.MatchString(key.text) || len(key.text) > maxLength {
		d.fail(key.pos, fmt.Sprintf("%q cannot be %s", shorten(key.text), what),
			fmt.Sprintf("use up to %d letters, digits and _ . : -, and start with a letter, a digit or _", maxLength))
	}
	return key.text
}

// parseBool accepts true and false, in any case.
func parseBool(text string) (value, ok bool) {
	lower := strings.ToLower(text)
	return lower == "true", lower == "true" || lower == "false"
}

func (d *decoder) decodeBool(value *node, what string) bool {
	text, ok := d.decodeNonBlank(value, what)
	result, isBool := parseBool(text)
	if ok && !isBool {
		d.failSchema(value.pos, fmt.Sprintf("%s must be true or false, not %q", what, text), "")
	}
	return result
}

// decodePermission reads a boolean that asks for something, such as privileged. Such a request is checked before any
// job runs. The result is the position at which the boolean is true, or nil if it is false.
func (d *decoder) decodePermission(value *node, what string) *Position {
	restore := d.restrict(what, bindPass)
	defer restore()
	if !d.decodeBool(value, what) {
		return nil
	}
	return &value.pos
}

var whenChoices = []string{"passed", "failed", "always"}

func (d *decoder) decodeWhen(value *node) When {
	choice := d.decodeChoice(value, "when", whenChoices...)
	if choice == "passed" {
		return WhenPassed
	}
	return When(choice)
}

func (d *decoder) decodeRetries(value *node) int {
	const maxRetries = 10
	text, ok := d.decodeNonBlank(value, "retries")
	if !ok {
		return 0
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 || count > maxRetries {
		d.fail(value.pos, fmt.Sprintf("retries must be a number from 0 to %d, not %q", maxRetries, text), "")
		return 0
	}
	return count
}

// maxDuration is half of what a Duration holds, which leaves room to add a grace period.
const maxDuration = math.MaxInt64 / 2

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(.*)$`)

// parseDuration reads a positive duration in Go's form, which may also start with days, as in 1d12h.
func parseDuration(text string) (time.Duration, bool) {
	text = strings.ReplaceAll(text, " ", "")
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ := strconv.Atoi(match[1])
		text = strconv.Itoa(days*24) + "h" + match[2]
	}
	duration, err := time.ParseDuration(text)
	return duration, err == nil && duration > 0 && duration < maxDuration
}

func (d *decoder) decodeDuration(value *node, what string) time.Duration {
	text, ok := d.decodeNonBlank(value, what)
	if !ok {
		return 0
	}
	duration, valid := parseDuration(text)
	if !valid {
		d.fail(value.pos, fmt.Sprintf("%s must be a positive duration, not %q", what, text),
			"give a number and a unit, such as 90s, 10m, 1h30m or 2d")
		return 0
	}
	return duration
}
