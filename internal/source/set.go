package source

import (
	"fmt"
	"slices"

	"github.com/ingot-ci/ingot/internal/source/glob"
)

// Set is some of the files of one Tree, as sorted indexes into its files. Sets are shared, and must not be changed.
type Set []int32

// Union returns the files that are in either set.
func (s Set) Union(other Set) Set {
	if len(other) == 0 {
		return s
	}
	union := slices.Concat(s, other)
	slices.Sort(union)
	return slices.Compact(union)
}

// Minus returns the files of s that are not in other.
func (s Set) Minus(other Set) Set {
	if len(other) == 0 {
		return s
	}
	return slices.DeleteFunc(slices.Clone(s), func(index int32) bool {
		_, found := slices.BinarySearch(other, index)
		return found
	})
}

// All returns every file.
func (t *Tree) All() Set {
	return t.Select([]string{"."}, nil)
}

// Select returns the files that globs select, without those that the "!" globs in outer exclude. For a step, outer
// holds the inputs of its job. Calls with equal arguments return the same Set.
func (t *Tree) Select(globs, outer []string) Set {
	if len(globs) == 0 {
		return nil
	}
	key := fmt.Sprintf("%q%q", globs, outer)
	if set, known := t.selections[key]; known {
		return set
	}

	list := glob.Compile(globs)
	outerList := glob.Compile(outer)
	var set Set
	// Ranges may overlap. The files before unseen have been looked at already.
	unseen := 0
	for _, candidates := range t.candidateRanges(list) {
		for i := max(unseen, candidates.start); i < candidates.end; i++ {
			name := t.files[i].path
			if list.Match(name) && !outerList.Excludes(name) {
				set = append(set, int32(i))
			}
		}
		unseen = max(unseen, candidates.end)
	}
	t.selections[key] = set
	return set
}

// indexRange is the half-open range of files from start to end.
type indexRange struct{ start, end int }

// candidateRanges returns ranges outside of which the globs select no file, sorted by their starts.
func (t *Tree) candidateRanges(globs glob.List) []indexRange {
	var ranges []indexRange
	for _, pattern := range globs {
		if !pattern.Negated {
			start, end := t.withPrefix(pattern.Prefix())
			ranges = append(ranges, indexRange{start: start, end: end})
		}
	}
	slices.SortFunc(ranges, func(a, b indexRange) int { return a.start - b.start })
	return ranges
}

// Filter returns the files of a set whose paths keep accepts.
func (t *Tree) Filter(set Set, keep func(path string) bool) Set {
	return slices.DeleteFunc(slices.Clone(set), func(index int32) bool { return !keep(t.files[index].path) })
}

// Paths returns the path of every file, sorted.
func (t *Tree) Paths() []string {
	return t.PathsOf(t.All())
}

// PathsOf returns the path of each file of a set, sorted.
func (t *Tree) PathsOf(set Set) []string {
	paths := make([]string, len(set))
	for i, index := range set {
		paths[i] = t.files[index].path
	}
	return paths
}

// Exists reports whether a file is at a path, or below it.
func (t *Tree) Exists(name string) bool {
	_, isFile := t.find(name)
	start, end := t.withPrefix(name + "/")
	return isFile || start < end
}

// Has reports whether a single glob matches any file.
func (t *Tree) Has(pattern string) bool {
	compiled := glob.Compile([]string{pattern})[0]
	start, end := t.withPrefix(compiled.Prefix())
	return slices.ContainsFunc(t.files[start:end], func(entry file) bool { return compiled.Match(entry.path) })
}

// HasFolder reports whether a set has a file below a path.
func (t *Tree) HasFolder(set Set, folder string) bool {
	start, end := t.withPrefix(folder + "/")
	first, _ := slices.BinarySearch(set, int32(start))
	return first < len(set) && int(set[first]) < end
}
