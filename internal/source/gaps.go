package source

import (
	"fmt"
	"maps"
	"slices"
)

// gapReason says why the source lacks something that its user may count on. What git ignores is no gap.
type gapReason int

const (
	gapSubmodule gapReason = iota
	gapSparse
	gapOmitted
	gapUnreadable
	gapSpecial
)

// gapTexts holds what is said of a path with each reason, and the remedy.
var gapTexts = map[gapReason]struct{ fact, fix string }{
	gapSubmodule:  {"is not checked out", "run `git submodule update --init`"},
	gapSparse:     {"is outside the sparse checkout", "run `git sparse-checkout disable`, or pass --commit HEAD"},
	gapOmitted:    {"is in git, but holds secrets or Ingot's own files", "take it out of git"},
	gapUnreadable: {"cannot be read", "make it readable, or list it in .gitignore"},
	gapSpecial:    {"is a socket, pipe or device", "list it in .gitignore"},
}

// MissingSubmodules returns the submodules that are not checked out.
func (t *Tree) MissingSubmodules() []string { return t.gaps[gapSubmodule] }

// Notes tells of what the source leaves out, in a sentence for each submodule and for each other reason.
func (t *Tree) Notes() []string {
	var notes []string
	for _, reason := range slices.Sorted(maps.Keys(t.gaps)) {
		paths := t.gaps[reason]
		text := gapTexts[reason]
		switch {
		case reason == gapSubmodule:
			for _, name := range paths {
				notes = append(notes,
					fmt.Sprintf("the submodule %s %s, so no job sees it; %s", name, text.fact, text.fix))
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

func (l *lister) leaveOut(name string, reason gapReason) {
	if l.gaps == nil {
		l.gaps = map[gapReason][]string{}
	}
	l.gaps[reason] = append(l.gaps[reason], name)
}
