package engine

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/source"
)

// emptyFolders is the folders of a build's context in which .dockerignore leaves no file.
// Docker keeps those, but a set of source files brings only the folders above them.
type emptyFolders struct {
	// paths is sorted, and each ends in a slash.
	paths []string
	// digest is empty if there are none.
	digest digest.Digest
}

// selectContext returns what a build can see of some source files.
func selectContext(tree *source.Tree, files source.Set, build recipe) (source.Set, emptyFolders) {
	isVisible := inContext(build.context, build.ignore)
	kept := tree.Filter(files, isVisible)
	var empty emptyFolders
	seen := map[string]bool{".": true}
	for _, name := range tree.PathsOf(files.Minus(kept)) {
		for folder := path.Dir(name); !seen[folder]; folder = path.Dir(folder) {
			seen[folder] = true
			if isVisible(folder) && !tree.HasFolder(kept, folder) {
				empty.paths = append(empty.paths, folder+"/")
			}
		}
	}
	if len(empty.paths) > 0 {
		slices.Sort(empty.paths)
		empty.digest = digest.FromString(fmt.Sprintf("empty folders %q", empty.paths))
	}
	return kept, empty
}

// inContext returns a test for the paths from the project's root that are in a context, and not ignored.
func inContext(context string, ignore []string) func(string) bool {
	// readRecipe has checked the patterns.
	matcher, _ := patternmatcher.New(ignore)
	return func(name string) bool {
		inside, found := strings.CutPrefix(name, context+"/")
		ignored, _ := matcher.MatchesOrParentMatches(inside)
		return (found || context == ".") && !ignored
	}
}
