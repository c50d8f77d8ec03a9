// Package glob matches paths against the pipeline format's lists of globs.
package glob

import (
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/pipeline"
)

const special = `*?[{\`

// Pattern is one clean, valid glob.
type Pattern struct {
	// Negated is true for a glob that starts with "!".
	Negated bool
	text    string
	literal bool
}

// List is globs in order. The last one that matches a path decides.
type List []Pattern

// Compile takes globs that the pipeline package has checked.
func Compile(globs []string) List {
	list := make(List, len(globs))
	for i, glob := range globs {
		text, negated := strings.CutPrefix(glob, "!")
		list[i] = Pattern{Negated: negated, text: text, literal: !strings.ContainsAny(text, special)}
	}
	return list
}

// Match reports whether the pattern names the path or a folder above it. A
// pattern also matches as plain text, so that app/[id] needs no escapes.
func (p Pattern) Match(path string) bool {
	if p.text == "." || p.text == "**" || within(path, p.text) {
		return true
	}
	for !p.literal {
		if pipeline.MatchGlob(p.text, path) {
			return true
		}
		slash := strings.LastIndexByte(path, '/')
		if slash < 0 {
			break
		}
		path = path[:slash]
	}
	return false
}

// Prefix returns what each path that the pattern matches begins with.
func (p Pattern) Prefix() string {
	switch {
	case p.text == ".":
		return ""
	case p.literal:
		return p.text
	}
	// a/** matches a.
	return strings.TrimSuffix(p.text[:strings.IndexAny(p.text, special)], "/")
}

// Match reports whether the list selects the path.
func (l List) Match(path string) bool {
	p, matched := l.last(path)
	return matched && !p.Negated
}

// Excludes reports whether a "!" glob has the last word on the path.
func (l List) Excludes(path string) bool {
	p, matched := l.last(path)
	return matched && p.Negated
}

func (l List) last(path string) (Pattern, bool) {
	for _, p := range slices.Backward(l) {
		if p.Match(path) {
			return p, true
		}
	}
	return Pattern{}, false
}

// Reaches is false only if the list selects nothing below the folder, so that
// a walk can leave it out.
func (l List) Reaches(folder string) bool {
	for _, p := range slices.Backward(l) {
		if p.Match(folder) {
			return !p.Negated
		}
		if !p.Negated && p.leadsThrough(folder) {
			return true
		}
	}
	return false
}

func (p Pattern) leadsThrough(folder string) bool {
	if within(p.text, folder) {
		return true
	}
	rest := p.text
	for name := range strings.SplitSeq(folder, "/") {
		segment, after, more := strings.Cut(rest, "/")
		// A double star, group, class or escape may hide a slash, so the split means nothing.
		if strings.Contains(segment, "**") || strings.ContainsAny(segment, `{[\`) {
			return true
		}
		if !more || !pipeline.MatchGlob(segment, name) {
			return false
		}
		rest = after
	}
	return true
}

func within(path, folder string) bool {
	return strings.HasPrefix(path, folder) && (len(path) == len(folder) || path[len(folder)] == '/')
}
