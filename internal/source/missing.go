package source

import (
	"fmt"
	"maps"
	"slices"
)

// missingReason says why the source lacks a path that a user may expect it to have. A path that git ignores needs no
// reason.
type missingReason int

const (
	missingSubmodule missingReason = iota
	missingSparse
	missingOmitted
	missingUnreadable
	missingSpecial
)

// missingTexts holds, for each reason, what a note says of the path, and the remedy.
var missingTexts = map[missingReason]struct{ fact, fix string }{
	missingSubmodule:  {"is not checked out", "run `git submodule update --init`"},
	missingSparse:     {"is outside the sparse checkout", "run `git sparse-checkout disable`, or pass --commit HEAD"},
	missingOmitted:    {"is in git, but holds secrets or Ingot's own files", "take it out of git"},
	missingUnreadable: {"cannot be read", "make it readable, or list it in .gitignore"},
	missingSpecial:    {"is a socket, pipe or device", "list it in .gitignore"},
}

func (t *Tree) noteMissing(name string, reason missingReason) {
	t.missing[reason] = append(t.missing[reason], name)
}

// MissingSubmodules returns the submodules that are not checked out.
func (t *Tree) MissingSubmodules() []string { return t.missing[missingSubmodule] }

// Notes tells the user what the source lacks. There is one sentence for each submodule, and one for each other reason.
func (t *Tree) Notes() []string {
	var notes []string
	for _, reason := range slices.Sorted(maps.Keys(t.missing)) {
		paths := t.missing[reason]
		text := missingTexts[reason]
		switch {
		case reason == missingSubmodule:
			const format = "the submodule %s %s, so no job sees it; %s"
			for _, name := range paths {
				notes = append(notes, fmt.Sprintf(format, name, text.fact, text.fix))
			}
		case len(paths) == 1:
			notes = append(notes, fmt.Sprintf("%s %s, so no job sees it; %s", paths[0], text.fact, text.fix))
		default:
			const format = "%s %s, so no job sees it, nor %d more like it; %s"
			notes = append(notes, fmt.Sprintf(format, paths[0], text.fact, len(paths)-1, text.fix))
		}
	}
	return notes
}
