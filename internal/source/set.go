package source

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/source/glob"
)

// Set is some files of one Tree, in order. It must not be changed.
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
	return slices.DeleteFunc(slices.Clone(s), func(i int32) bool {
		_, found := slices.BinarySearch(other, i)
		return found
	})
}

// All returns every file.
func (t *Tree) All() Set {
	return t.Select([]string{"."}, nil)
}

// Paths returns that of every file, in order.
func (t *Tree) Paths() []string {
	return t.PathsOf(t.All())
}

// PathsOf returns the path of each file of a set, in order.
func (t *Tree) PathsOf(set Set) []string {
	paths := make([]string, len(set))
	for n, i := range set {
		paths[n] = t.files[i].path
	}
	return paths
}

// Exists reports whether a file is at a path, or below it.
func (t *Tree) Exists(name string) bool {
	_, isFile := t.find(name)
	start, end := t.span(name + "/")
	return isFile || start < end
}

// Select returns the files that globs match, less those that the "!" globs
// of outer exclude.
func (t *Tree) Select(globs, outer []string) Set {
	if len(globs) == 0 {
		return nil
	}
	key := fmt.Sprintf("%q%q", globs, outer)
	set, known := t.selected[key]
	if known {
		return set
	}
	list := glob.Compile(globs)
	outerList := glob.Compile(outer)
	var spans [][2]int
	for _, pattern := range list {
		if !pattern.Negated {
			start, end := t.span(pattern.Prefix())
			spans = append(spans, [2]int{start, end})
		}
	}
	slices.SortFunc(spans, func(a, b [2]int) int { return a[0] - b[0] })
	i := 0
	for _, span := range spans {
		for i = max(i, span[0]); i < span[1]; i++ {
			if name := t.files[i].path; list.Match(name) && !outerList.Excludes(name) {
				set = append(set, int32(i))
			}
		}
	}
	t.selected[key] = set
	return set
}

// span returns the range of the files whose paths begin with a prefix.
func (t *Tree) span(prefix string) (start, end int) {
	start, _ = t.find(prefix)
	length, _ := slices.BinarySearchFunc(t.files[start:], prefix, func(f file, prefix string) int {
		if strings.HasPrefix(f.path, prefix) {
			return -1
		}
		return 1
	})
	return start, start + length
}

func (t *Tree) find(name string) (index int, found bool) {
	return slices.BinarySearchFunc(t.files, name, byPath)
}

// Filter returns the files of a set whose paths keep accepts.
func (t *Tree) Filter(set Set, keep func(path string) bool) Set {
	return slices.DeleteFunc(slices.Clone(set), func(i int32) bool { return !keep(t.files[i].path) })
}

// Has reports whether a single glob matches any file.
func (t *Tree) Has(pattern string) bool {
	matcher := glob.Compile([]string{pattern})[0]
	start, end := t.span(matcher.Prefix())
	return slices.ContainsFunc(t.files[start:end], func(f file) bool { return matcher.Match(f.path) })
}

// HasFolder reports whether a set has a file below a path.
func (t *Tree) HasFolder(set Set, folder string) bool {
	start, end := t.span(folder + "/")
	i, _ := slices.BinarySearch(set, int32(start))
	return i < len(set) && int(set[i]) < end
}

// Cost estimates the work of packing and unpacking a hashed set, in bytes.
func (t *Tree) Cost(set Set) (cost int64) {
	for _, i := range set {
		cost += fileCost + t.files[i].size
	}
	return cost
}
