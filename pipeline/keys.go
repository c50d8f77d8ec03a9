package pipeline

import (
	"fmt"
	"slices"
	"strings"
)

// keyTable lists the keys of one kind of mapping, which decodes into a T. The package comment says where the tables
// are, and how to add a key.
type keyTable[T any] struct {
	// what names the mapping in messages, as in `unknown key "x" in a job`.
	what string
	// allowsExtensions accepts and ignores keys that start with "x-".
	allowsExtensions bool
	keys             []keyEntry[T]
}

// keyEntry describes one key of a keyTable.
type keyEntry[T any] struct {
	name string
	// schema and doc go into the JSON Schema, from which editors check and explain the key.
	schema *schema
	doc    string
	// decode stores the key's value in the T. It is not called for a null. It is nil for a key that other code reads
	// before the mapping is decoded.
	decode func(d *decoder, value *node, into *T)
}

// synonyms maps the keys of other CI systems to Ingot's, for the advice on an unknown key.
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

// decode decodes each key of a mapping, in the mapping's order, and reports the keys that the table lacks.
func (t *keyTable[T]) decode(d *decoder, mapping *node, into *T) {
	for _, pair := range d.decodePairs(mapping, t.what) {
		name := pair.key.text
		entry := t.find(name)
		if entry == nil {
			if !t.accepts(name) && !d.tooManyErrors() {
				d.failSchema(pair.key.pos, fmt.Sprintf("unknown key %q in %s", name, t.what), t.suggest(name))
			}
			continue
		}

		hasValue := pair.value.kind != nullNode && pair.value.kind != brokenNode
		if hasValue && entry.decode != nil {
			entry.decode(d, pair.value, into)
		}
	}
}

// find returns the entry of a key, or nil.
func (t *keyTable[T]) find(name string) *keyEntry[T] {
	for i := range t.keys {
		if t.keys[i].name == name {
			return &t.keys[i]
		}
	}
	return nil
}

// accepts reports whether a mapping may have the key.
func (t *keyTable[T]) accepts(name string) bool {
	return t.find(name) != nil || (t.allowsExtensions && isExtension(name))
}

// hasUnknownKey reports whether a mapping has a key that the table does not accept.
func (t *keyTable[T]) hasUnknownKey(mapping *node) bool {
	return slices.ContainsFunc(mapping.pairs, func(pair keyValue) bool { return !t.accepts(pair.key.text) })
}

// suggest returns the advice on an unknown key.
func (t *keyTable[T]) suggest(unknown string) string {
	names := make([]string, len(t.keys))
	for i, entry := range t.keys {
		names[i] = entry.name
	}

	synonym := synonyms[unknown]
	if slices.Contains(names, synonym) {
		return fmt.Sprintf("did you mean %q?", synonym)
	}
	// YAML reads a command such as `echo a: b` as a mapping with the key "echo a".
	if strings.Contains(unknown, " ") && slices.Contains(names, "run") {
		return "put quotes around a command that contains `: `"
	}
	return suggest(unknown, names)
}

func isExtension(key string) bool {
	return strings.HasPrefix(key, "x-")
}
